import { Request, type Refusal } from '#gen/peer';
import { WherryError } from '../../model/errors.js';

const REPEAT_MS = 100;

export interface AdminRequest {
  /** Completes "Timed out waiting for ...". */
  readonly goal: string;
  readonly done: () => boolean;
  readonly timeoutMs: number;
  /** What to ask of the leader, if anything. */
  readonly request?: Request.$Properties;
}

interface Running extends AdminRequest {
  readonly resolve: () => void;
  readonly reject: (error: Error) => void;
  ageMs: number;
  repeatAtMs: number;
}

/**
 * Waits for rare things. A request is repeated, to whoever leads, until its effect shows on this
 * node, so a change of leader needs no handling and the caller then sees what it asked for.
 */
export class AdminRequests {
  readonly #running = new Map<number, Running>();
  #lastId = 0;

  get idle(): boolean {
    return this.#running.size === 0;
  }

  run(adminRequest: AdminRequest): Promise<void> {
    if (adminRequest.done()) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.#running.set(++this.#lastId, {
        ...adminRequest,
        resolve,
        reject,
        ageMs: 0,
        repeatAtMs: 0,
      });
    });
  }

  ask(send: (request: Request) => void): void {
    for (const [id, adminRequest] of this.#running) {
      if (
        !adminRequest.request ||
        adminRequest.ageMs < adminRequest.repeatAtMs ||
        adminRequest.done()
      )
        continue;
      adminRequest.repeatAtMs = adminRequest.ageMs + REPEAT_MS;
      send(new Request({ ...adminRequest.request, id }));
    }
  }

  check(): void {
    for (const [id, adminRequest] of this.#running)
      if (adminRequest.done()) this.#end(id)?.resolve();
  }

  refused({ requestId, reason }: Refusal): void {
    this.#end(requestId)?.reject(new WherryError('PRECONDITION', reason));
  }

  tick(elapsedMs: number): void {
    for (const [id, adminRequest] of this.#running) {
      adminRequest.ageMs += elapsedMs;
      if (adminRequest.ageMs < adminRequest.timeoutMs) continue;
      const code = adminRequest.repeatAtMs > 0 ? 'UNKNOWN' : 'UNAVAILABLE';
      this.#end(id)?.reject(new WherryError(code, `Timed out waiting for ${adminRequest.goal}`));
    }
  }

  fail(error: Error): void {
    for (const id of this.#running.keys()) this.#end(id)?.reject(error);
  }

  #end(id: number): Running | undefined {
    const adminRequest = this.#running.get(id);
    this.#running.delete(id);
    return adminRequest;
  }
}
