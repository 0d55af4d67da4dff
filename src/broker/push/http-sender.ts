import { lookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import type { Agent, Dispatcher } from 'undici';
import type { PushRequest } from '../../model/push.js';
import { addressProblem, urlProblem } from './address-guard.js';

/** Of an answer's body, this much is read so that its connection can be used again. */
const ANSWER_BYTES = 64 * 1024;

/** Where requests go. Its address has been judged, unless it is a name. */
export interface Target {
  readonly url: string;
  readonly origin: string;
  readonly path: string;
}

/** Sends POST requests, following no redirect and reaching no forbidden address. */
export class HttpSender {
  /** Loaded on first use, as most nodes never push. */
  private agent: Promise<Agent> | undefined;

  constructor(private readonly refusesLoopback: boolean) {}

  targetOf(url: string): Target {
    const parsed = new URL(url);
    const problem = urlProblem(parsed, this.refusesLoopback);
    if (problem) throw new Error(problem);
    return { url, origin: parsed.origin, path: parsed.pathname + parsed.search };
  }

  /** Resolves with the status. */
  async post(
    { origin, path }: Target,
    { headers, body }: PushRequest,
    timeoutMs: number,
  ): Promise<number> {
    this.agent ??= import('undici').then(
      ({ Agent }) =>
        new Agent({ connect: { lookup: this.guardedLookup }, headersTimeout: 0, bodyTimeout: 0 }),
    );
    const agent = await this.agent;
    return new Promise((resolve, reject) => {
      const answer = new Answer(timeoutMs, resolve, reject);
      agent.dispatch({ origin, path, method: 'POST', headers, body }, answer);
    });
  }

  async close(): Promise<void> {
    await (await this.agent)?.destroy();
  }

  /** Judges the very addresses that are dialled, so a name cannot change its answer after a check. */
  private readonly guardedLookup: LookupFunction = (hostname, options, done) => {
    lookup(hostname, options, (error, found, family) => {
      if (error) return done(error, found, family);
      const addresses = typeof found === 'string' ? [found] : found.map(({ address }) => address);
      const problem = addresses
        .map((address) => addressProblem(address, this.refusesLoopback))
        .find(Boolean);
      done(problem ? new Error(problem) : null, found, family);
    });
  };
}

/** Takes an answer's status, and reads its body into nothing. */
class Answer implements Dispatcher.DispatchHandler {
  private readonly timer: NodeJS.Timeout;
  private controller: Dispatcher.DispatchController | undefined;
  private reason: Error | undefined;
  private status = 0;
  private bytes = 0;

  constructor(
    timeoutMs: number,
    private readonly resolve: (status: number) => void,
    private readonly reject: (error: Error) => void,
  ) {
    this.timer = setTimeout(() => this.abort(`no answer within ${timeoutMs} ms`), timeoutMs);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    if (this.reason) controller.abort(this.reason);
  }

  onResponseStart(_controller: unknown, status: number): void {
    if (status >= 200) this.status = status;
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    if ((this.bytes += chunk.length) > ANSWER_BYTES) this.abort('the answer is long');
  }

  onResponseEnd(): void {
    clearTimeout(this.timer);
    this.resolve(this.status);
  }

  /** A status stands, whatever becomes of the body. */
  onResponseError(_controller: unknown, error: Error): void {
    clearTimeout(this.timer);
    if (this.status > 0) this.resolve(this.status);
    else this.reject(error);
  }

  /** One that is still connecting ends when that does, so that it stays within the window. */
  private abort(why: string): void {
    this.reason = new Error(why);
    this.controller?.abort(this.reason);
  }
}
