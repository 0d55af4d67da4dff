import type { Http2Session, Http2Stream } from 'node:http2';
import { LIMITS } from '../../model/limits.js';
import { WINDOW_BYTES } from '../../model/native.js';

/** The gRPC port's HTTP/2 connections. */
export class GrpcConnections {
  /** Longest idle first. */
  readonly #idle = new Set<Http2Session>();
  readonly #pings = new WeakMap<Http2Session, Promise<unknown>>();

  /** A connection with no call has shown no credentials and holds nothing, and its client dials again unasked. */
  add(session: Http2Session): void {
    session.settings({ initialWindowSize: WINDOW_BYTES / 2, maxFrameSize: WINDOW_BYTES / 4 });
    session.setLocalWindowSize(WINDOW_BYTES);
    const deadline = setTimeout(() => session.destroy(), LIMITS.handshakeMs);
    let calls = 0;
    const onCallEnd = (): void => {
      if (--calls === 0 && !session.destroyed) this.#rest(session);
    };
    session.on('stream', (stream: Http2Stream) => {
      clearTimeout(deadline);
      calls++;
      this.#idle.delete(session);
      stream.once('close', onCallEnd);
    });
    session.once('close', () => {
      clearTimeout(deadline);
      this.#idle.delete(session);
    });
  }

  /** Resolves at the answer, or when none can come. Calls share one ping, as Node allows only a few. */
  ping(session: Http2Session): Promise<unknown> {
    let answer = this.#pings.get(session);
    if (!answer) {
      answer = new Promise((done) => session.ping(done)).then(() => this.#pings.delete(session));
      this.#pings.set(session, answer);
    }
    return answer;
  }

  #rest(session: Http2Session): void {
    if (this.#idle.add(session).size <= LIMITS.idleGrpcConnections) return;
    const [longest] = this.#idle;
    this.#idle.delete(longest!);
    longest!.close();
    setTimeout(() => longest!.destroy(), LIMITS.handshakeMs).unref();
  }
}
