import type { Hello } from '#gen/peer';
import { deferred } from '../../model/deferred.js';
import { majorityOf } from '../../raft/configuration.js';
import type { MachineHost } from '../../state/machine.js';
import type { Answers } from '../membership/bootstrap.js';

/** For the machine of a node whose files cannot be opened. Nothing is applied to it. */
export const NO_DATA: MachineHost = {
  rows: { get: () => undefined, put() {}, delete() {}, async *scan() {}, pin() {} },
  readEntry(index) {
    throw new Error(`Entry ${index} is in files that could not be opened`);
  },
};

/** Where a node stood when it stopped trusting its files. Empty if it could not open them. */
export interface StopPoint {
  readonly clusterId: string;
  readonly index: number;
}

/**
 * The wait before a node gives up its files, until a majority is seen to run without it and to have
 * got past the same point. It has stopped before it asks, so a majority can never all go ahead.
 */
export class RebuildGate {
  /** Whether the files may go. False if the node is stopping. */
  readonly outcome: Promise<boolean>;
  /** What it answers to meanwhile, so that no peer counts it as a running member. */
  readonly alias: string;
  readonly #name: string;
  readonly #stopPoint: StopPoint;
  readonly #ended = deferred();
  #cleared = false;

  constructor(name: string, alias: string, stopPoint: StopPoint) {
    this.#name = name;
    this.alias = alias;
    this.#stopPoint = stopPoint;
    this.outcome = this.#ended.promise.then(() => this.#cleared);
  }

  review(answers: Answers): void {
    for (const answer of answers.values()) {
      this.#cleared ||= typeof answer !== 'string' && this.#showsMajority(answer);
    }
    if (this.#cleared) this.end();
  }

  end(): void {
    this.#ended.resolve();
  }

  #showsMajority(hello: Hello): boolean {
    // Release 0.1 says no more than this.
    if (hello.featureLevel === 0) return hello.hasLeader;
    const { clusterId, index } = this.#stopPoint;
    if (hello.clusterId === clusterId && hello.appliedIndex < index) return false;
    const others = hello.runningVoters.filter((name) => name !== this.#name);
    return others.length >= majorityOf(hello.voters);
  }
}
