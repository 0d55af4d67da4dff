import { LIMITS } from './limits.js';

/** A request's place in line. It has its `reply` once that is known. */
export interface Owed<Reply> {
  reply: Reply | undefined;
  readonly bytes: number;
  next?: Owed<Reply>;
}

/** The replies that a client is owed, in the order of its requests. */
export class ReplyQueue<Reply> {
  length = 0;
  #bytes = 0;
  #oldest: Owed<Reply> | undefined;
  #newest: Owed<Reply> | undefined;

  /** Whether the client has too much under way to be read further. */
  get isFull(): boolean {
    return this.#bytes >= LIMITS.unconfirmedBytes;
  }

  add(bytes: number): Owed<Reply> {
    const owed: Owed<Reply> = { reply: undefined, bytes };
    if (this.#newest) this.#newest.next = owed;
    else this.#oldest = owed;
    this.length++;
    this.#bytes += bytes;
    return (this.#newest = owed);
  }

  /** Takes the oldest reply, if it is known. */
  shift(): Reply | undefined {
    if (this.#oldest?.reply === undefined) return undefined;
    const { reply, bytes, next } = this.#oldest;
    this.#oldest = next;
    if (--this.length === 0) this.#newest = undefined;
    this.#bytes -= bytes;
    return reply;
  }
}
