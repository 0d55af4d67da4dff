import { type Message, MessageType } from './messages.js';

/** Longer than a leader stays without a quorum, since each question counts as a sign of life. */
const ASK_AGAIN_ELECTIONS = 2;

/**
 * A node that runs on a copy may have forgotten a later term, and would then make a majority with a
 * leader that has been replaced and does not know it. So it follows none but one that it has just
 * voted for, or that answers a read without its help.
 */
export class LeaderCheck {
  readonly readId: number;
  readonly #askAgainMs: number;
  #votedFor = { id: '', term: 0 };
  #asked = { term: 0, ageMs: 0 };

  constructor(electionMs: number, random: () => number) {
    this.#askAgainMs = ASK_AGAIN_ELECTIONS * electionMs;
    this.readId = 1 + Math.floor(random() * 2 ** 46);
  }

  tick(elapsedMs: number): void {
    this.#asked.ageMs += elapsedMs;
  }

  voted(id: string, term: number): void {
    this.#votedFor = { id, term };
  }

  isPassedBy(from: string, { type, term, round }: Message): boolean {
    if (type === MessageType.readReply) return round === this.readId;
    return from === this.#votedFor.id && term === this.#votedFor.term;
  }

  /** Whether the leader of this term should be asked now. */
  takeQuestion(term: number): boolean {
    if (term === this.#asked.term && this.#asked.ageMs < this.#askAgainMs) return false;
    this.#asked = { term, ageMs: 0 };
    return true;
  }
}
