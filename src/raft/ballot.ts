import { majorityOf } from './configuration.js';

/**
 * The votes granted in one election.
 *
 * A voter whose log was trimmed may have lost a committed entry, so its vote proves nothing and is
 * left out of the majority. If every voter grants, though, no better log exists anywhere. That is
 * how a cluster comes back when a power cut has torn the last write of them all.
 */
export class Ballot {
  readonly #truncatedByVoter = new Map<string, boolean>();

  grant(voter: string, logTruncated: boolean): void {
    this.#truncatedByVoter.set(voter, logTruncated);
  }

  isWon(voters: readonly string[]): boolean {
    return this.isSure(voters) || voters.every((voter) => this.#truncatedByVoter.has(voter));
  }

  /** The winner is certain to have every committed entry. */
  isSure(voters: readonly string[]): boolean {
    const sure = voters.filter((voter) => this.#truncatedByVoter.get(voter) === false);
    return sure.length >= majorityOf(voters.length);
  }
}
