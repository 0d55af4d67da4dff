import { type Message, MessageType } from './messages.js';

/**
 * In election timeouts. The pause doubles, since a leader of release 0.1 takes each question as a sign
 * of life, and one that cannot answer without this node has to step down.
 */
const PAUSE = { first: 2, most: 64 };

/**
 * A node that runs on a copy may have forgotten a later term, and would then make a majority with a
 * leader that has been replaced and does not know it. So it follows none but one that it has just
 * voted for, or that answers a read without its help.
 */
export class LeaderCheck {
  readonly readId: number;
  readonly #electionMs: number;
  #votedFor = { id: '', term: 0 };
  #asked = { term: 0, ageMs: 0, pause: 0 };

  constructor(electionMs: number, random: () => number) {
    this.#electionMs = electionMs;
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
    const { ageMs, pause } = this.#asked;
    const isRepeat = term === this.#asked.term;
    if (isRepeat && ageMs < pause * this.#electionMs) return false;
    this.#asked = {
      term,
      ageMs: 0,
      pause: isRepeat ? Math.min(2 * pause, PAUSE.most) : PAUSE.first,
    };
    return true;
  }
}
