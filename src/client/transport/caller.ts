import { setTimeout as sleep } from 'node:timers/promises';
import * as api from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { methodPath, written } from '../../model/native.js';
import type { Api, Codec, Method, ServiceName } from '../../model/native.js';
import type { CallOptions } from '../types/messages.js';
import type { Connection } from './connection.js';
import { cancelledBy, setDeadline, unlessAborted } from './deadline.js';
import { backoffMs, givenUp, isPassing, isTurnedAway } from './failures.js';
import { inFormat1 } from './format-1.js';
import type { Link } from './link.js';

export type Request<Name extends Method> = Parameters<Api[`${Name}Request`]['encode']>[0];
export type Response<Name extends Method> = ReturnType<Api[`${Name}Response`]['decode']>;

/**
 * What a call does, which says what a lost answer means. A `read` or `poll` changes nothing that
 * matters, a `repeatable` call is safe to send again, and a `once` call is not.
 */
export type Effect = 'read' | 'poll' | 'repeatable' | 'once';

export type Calls = Pick<Caller, 'call'>;

/** Makes unary calls, trying again through whichever node is up until the deadline. */
export class Caller {
  constructor(
    private readonly connection: Connection,
    readonly timeoutMs: number,
  ) {}

  /** A request may be a function, which is told whether an earlier try may have been carried out. */
  async call<Name extends Method>(
    [service, method, effect]: readonly [ServiceName, Name, Effect],
    request: Request<Name> | ((repeated: boolean) => Request<Name>),
    { timeoutMs = this.timeoutMs, signal }: CallOptions = {},
  ): Promise<Response<Name>> {
    if (signal?.aborted) throw givenUp(cancelledBy(signal), false);
    const requestType = codecOf(`${method}Request`);
    const responseType = codecOf(`${method}Response`);
    const encode = (link: Link, repeated: boolean): Buffer => {
      const fields = typeof request === 'function' ? request(repeated) : request;
      return written(requestType.encode(link.isFormat1 ? inFormat1(fields) : fields));
    };
    const controller = new AbortController();
    const clear = setDeadline(timeoutMs, signal, (reason) => controller.abort(reason));
    try {
      const bytes = await this.persist(
        methodPath(service, method),
        effect,
        encode,
        controller.signal,
      );
      return responseType.decode(bytes) as Response<Name>;
    } finally {
      clear();
    }
  }

  private async persist(
    path: string,
    effect: Effect,
    encode: (link: Link, repeated: boolean) => Buffer,
    signal: AbortSignal,
  ): Promise<Buffer> {
    const { connection } = this;
    const changes = effect === 'repeatable' || effect === 'once';
    let mayBeDone = false;
    let last: WherryError | undefined;
    for (let retries = 0; ; retries++) {
      let link;
      try {
        if (retries > 1) await unlessAborted(sleep(backoffMs(retries)), signal);
        link = await connection.acquire(signal);
        if (link.closed) continue;
        return await link.unary(path, encode(link, mayBeDone), signal, effect !== 'poll');
      } catch (cause) {
        const error = WherryError.from(cause);
        if (signal.aborted || connection.closed.aborted) {
          const unsure = changes && (mayBeDone || link !== undefined);
          throw givenUp(error, unsure, connection.lastError ?? last);
        }
        if (changes && mayBeDone && isTurnedAway(error)) throw givenUp(error, true);
        if (link === undefined || !isPassing(error)) throw error;
        connection.drop(link, error);
        mayBeDone ||= error.code === 'UNKNOWN';
        if (mayBeDone && effect === 'once') throw givenUp(error, true);
        last = error;
      }
    }
  }
}

function codecOf(name: `${Method}${'Request' | 'Response'}`): Codec<unknown> {
  return Reflect.get(api, name);
}
