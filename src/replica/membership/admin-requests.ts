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

  run(job: AdminRequest): Promise<void> {
    if (job.done()) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.#running.set(++this.#lastId, { ...job, resolve, reject, ageMs: 0, repeatAtMs: 0 });
    });
  }

  ask(send: (request: Request) => void): void {
    for (const [id, job] of this.#running) {
      if (!job.request || job.ageMs < job.repeatAtMs || job.done()) continue;
      job.repeatAtMs = job.ageMs + REPEAT_MS;
      send(new Request({ ...job.request, id }));
    }
  }

  check(): void {
    for (const [id, job] of this.#running) if (job.done()) this.#end(id)?.resolve();
  }

  refused({ requestId, reason }: Refusal): void {
    this.#end(requestId)?.reject(new WherryError('PRECONDITION', reason));
  }

  tick(elapsedMs: number): void {
    for (const [id, job] of this.#running) {
      job.ageMs += elapsedMs;
      if (job.ageMs < job.timeoutMs) continue;
      const code = job.repeatAtMs > 0 ? 'UNKNOWN' : 'UNAVAILABLE';
      this.#end(id)?.reject(new WherryError(code, `Timed out waiting for ${job.goal}`));
    }
  }

  fail(error: Error): void {
    for (const id of this.#running.keys()) this.#end(id)?.reject(error);
  }

  #end(id: number): Running | undefined {
    const job = this.#running.get(id);
    this.#running.delete(id);
    return job;
  }
}
