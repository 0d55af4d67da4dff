import type { EntryStamp } from '../../src/state/machine.js';

/** The one history that all replicas, in all their runs, must agree with. */
export class Checker {
  /** The first thing that went wrong. It is not thrown at once, as the replica might catch it. */
  violation: Error | undefined;
  /** The highest entry that any node has applied. */
  lastIndex = 0;
  lastTime = 0;
  confirmedIndex = 0;
  /** The latest wall time that a majority of clocks may have shown. */
  timeLimit = () => Infinity;
  readonly traces = new Map<number, string>();
  readonly leaders = new Map<number, string>();
  readonly #digests = new Map<number, number>();
  /** The entry that holds each command. */
  readonly #places = new Map<number, number>();
  /** The commands of entries that no node has finished. */
  readonly #unfinished = new Map<number, number[]>();
  readonly #refused = new Set<number>();
  /** For each command not yet applied, the run of the process that submitted it. */
  readonly #submitters = new Map<number, { lastApplied: number }>();

  /** Disks have been made to forget what they synced, so there is more than one history. */
  forked = false;

  fail(error: unknown) {
    this.violation ??= error instanceof Error ? error : new Error(String(error));
  }

  require(condition: boolean, describe: () => string) {
    if (!condition && !this.forked) this.fail(describe());
  }

  applied(node: string, { index, time }: EntryStamp, trace: string, tags: readonly number[]) {
    if (this.forked) return;
    const known = this.traces.get(index);
    if (known !== undefined || index < this.lastIndex) {
      if (known !== trace) this.fail(`${node} applied entry ${index} as\n${trace}\nnot\n${known}`);
      return;
    }
    this.require(
      trace.startsWith(`after ${this.lastIndex},`),
      () => `${node} applied entry ${index} without entry ${this.lastIndex}`,
    );
    this.require(time >= this.lastTime, () => `time fell at entry ${index}`);
    this.require(time <= this.timeLimit(), () => `time ran ahead of the clocks at entry ${index}`);
    this.traces.set(index, trace);
    [this.lastIndex, this.lastTime] = [index, time];
    for (const tag of this.#unfinished.get(index) ?? []) {
      this.require(tags.includes(tag), () => `command ${tag} has gone from entry ${index}`);
    }
    this.#unfinished.delete(index);
  }

  /** A node can confirm a command, and then meet damage before it has finished that entry. */
  appliedCommand(tag: number, index: number) {
    if (this.#places.get(tag) === index) return;
    this.require(!this.#places.has(tag), () => `command ${tag} was applied twice`);
    this.require(!this.#refused.has(tag), () => `command ${tag} was refused, then applied`);
    this.#places.set(tag, index);
    this.#unfinished.set(index, [...(this.#unfinished.get(index) ?? []), tag]);
    const submitter = this.#submitters.get(tag)!;
    this.require(tag > submitter.lastApplied, () => `command ${tag} was overtaken`);
    submitter.lastApplied = tag;
  }

  submitted(tag: number, submitter: { lastApplied: number }) {
    this.#submitters.set(tag, submitter);
  }

  confirmed(tag: number) {
    this.require(this.#places.has(tag), () => `command ${tag} was confirmed, but not applied`);
    this.confirmedIndex = Math.max(this.confirmedIndex, this.#places.get(tag) ?? 0);
  }

  refused(tag: number) {
    this.require(!this.#places.has(tag), () => `command ${tag} was applied, then refused`);
    this.#refused.add(tag);
  }

  leads(member: string, term: number) {
    const known = this.leaders.get(term) ?? member;
    this.require(known === member, () => `${known} and ${member} both lead term ${term}`);
    this.leaders.set(term, member);
  }

  checkpointed(node: string, index: number, digest: number) {
    const known = this.#digests.get(index) ?? digest;
    this.require(known === digest, () => `${node} has another digest at checkpoint ${index}`);
    this.#digests.set(index, digest);
  }
}
