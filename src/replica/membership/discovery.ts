import type { Hello } from '#gen/peer';
import type { Peer } from '../../transport/network.js';
import type { Transport } from '../../transport/transport.js';

const SEEDS_MAX = 64;

/** Asks the nodes named in `--peers` who they are, each at its own pace. */
export class Discovery {
  readonly answers = new Map<string, Hello | string>();
  readonly #addresses: Map<string, string>;
  readonly #transport: Transport;
  readonly #onAnswer: () => void;
  readonly #asking = new Set<string>();
  #sinceMs = Infinity;

  constructor(others: readonly Peer[], transport: Transport, onAnswer: () => void) {
    this.#addresses = new Map(others.map(({ name, address }) => [name, address]));
    this.#transport = transport;
    this.#onAnswer = onAnswer;
  }

  learn({ name, peerAddress }: Hello): void {
    if (!peerAddress || this.#addresses.has(name) || this.#addresses.size >= SEEDS_MAX) return;
    this.#addresses.set(name, peerAddress);
  }

  tick(elapsedMs: number, intervalMs: number, isKnown: (name: string) => boolean): void {
    this.#sinceMs += elapsedMs;
    if (this.#sinceMs < intervalMs) return;
    this.#sinceMs = 0;
    for (const [name, address] of this.#addresses) {
      if (isKnown(name)) this.answers.delete(name);
      else if (!this.#asking.has(name)) void this.#ask(name, address);
    }
  }

  async #ask(name: string, address: string): Promise<void> {
    this.#asking.add(name);
    const answer = await this.#transport.probe(address);
    this.#asking.delete(name);
    const misnamed = typeof answer !== 'string' && answer.name !== name;
    this.answers.set(name, misnamed ? `the node there is named ${answer.name}` : answer);
    this.#onAnswer();
  }
}
