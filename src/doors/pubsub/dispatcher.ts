import { RPCS } from '#gen/google';
import { type Codec, written } from '../../model/native.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import type { DoorContext } from '../../net/door.js';
import type { Call, Caller, Handlers, UnaryName } from './calls.js';
import { stopping, toPubSubError } from './errors.js';

type AnyHandler = (request: unknown, call: Call) => Promise<unknown>;

/** Runs unary calls, for gRPC and REST alike, and keeps track of what must end before the node does. */
export class Dispatcher {
  private readonly running = new Set<Promise<unknown>>();
  private readonly waits = new Set<AbortController>();
  private closed = false;

  constructor(
    private readonly context: DoorContext,
    private readonly handlers: Handlers,
  ) {}

  /**
   * Takes and gives encoded messages. `request` is called only once the caller is known, so that a
   * stranger's is never parsed. Rejects with a PubSubError.
   */
  async call(name: UnaryName, request: () => Uint8Array, caller: Caller): Promise<Buffer> {
    try {
      return await this.track(this.run(name, request, caller));
    } catch (error) {
      throw toPubSubError(error, this.context.logger);
    }
  }

  /** Runs work that lasts until its controller aborts, as it does when the node stops. */
  async untilStopped(work: (controller: AbortController) => Promise<void>): Promise<void> {
    const controller = this.newWait();
    try {
      await this.track(work(controller));
    } finally {
      this.waits.delete(controller);
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const wait of this.waits) wait.abort(stopping());
    await Promise.allSettled(this.running);
  }

  private newWait(): AbortController {
    const controller = new AbortController();
    this.waits.add(controller);
    if (this.closed) controller.abort(stopping());
    return controller;
  }

  private track<Result>(work: Promise<Result>): Promise<Result> {
    this.running.add(work);
    return work.finally(() => this.running.delete(work));
  }

  private async run(name: UnaryName, request: () => Uint8Array, caller: Caller): Promise<Buffer> {
    if (this.closed) throw stopping();
    const codecs: Record<'request' | 'response', Codec<unknown>> = RPCS[name];
    const handler = this.handlers[name] as AnyHandler;
    const broker = await this.context.gateway.connect(caller.client);
    let wait: AbortController | undefined;
    const abandoned = (): AbortSignal => {
      wait = this.newWait();
      caller.onAbandoned(() => wait?.abort());
      return wait.signal;
    };
    try {
      const call = { broker, userAgent: caller.userAgent, abandoned };
      const response = await handler(decodeRequest(codecs.request, request()), call);
      return response instanceof Buffer ? response : written(codecs.response.encode(response));
    } finally {
      if (wait) this.waits.delete(wait);
      wait = undefined;
      void broker.close();
    }
  }
}
