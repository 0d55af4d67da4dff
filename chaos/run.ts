import { once } from 'node:events';
import { endpointOfNode } from '../cluster/harness/endpoint.js';
import { sum } from '../cluster/harness/statistics.js';
import { until } from '../cluster/harness/wait.js';
import { messageOf } from '../src/model/errors.js';
import type { History, ReplicaDigest, Sample, Strike } from './checker.js';
import type { Fault } from './fault.js';
import type { Load } from './load.js';
import { backlogOf, backlogs, digestsOf, EventCounts, outboxBacklog } from './observe.js';
import { Random } from './random.js';
import { Rig } from './rig.js';
import { LoadRunner } from './runner.js';

const SAMPLE_MS = 250;
const EXTRA_DEALS = 2;
/** So that what a dead node had leased comes back soon. */
const SHORT_LEASE_MS = 3000;
/** Where a duplicate fails the run, a lease must outlast a restart. */
const USUAL_LEASE_MS = 30_000;

export interface Plan {
  readonly seed: number;
  readonly shards: number;
  readonly faults: readonly Fault[];
  readonly skipped: History['skipped'];
  readonly encrypt?: boolean;
  readonly loads: readonly Load[];
  /** The run goes on until it has reached all three, and has dealt every fault. */
  readonly minutes: number;
  readonly count: number;
  readonly messages: number;
  /** Undefined for all. */
  readonly doors: string | undefined;
  readonly patienceMs: number;
  readonly onStrike: (strike: Strike, number: number, confirmed: number) => void;
}

/** One run: loads and faults, then a drain, and what was seen. */
export class Run {
  readonly rig: Rig;
  private readonly runners: LoadRunner[];
  private readonly strikes: Strike[] = [];
  private readonly samples: Sample[] = [];
  private readonly errors: string[] = [];
  private readonly events = new EventCounts();
  private replicas: ReplicaDigest[] = [];
  private returned: number | undefined;
  private startedAt = performance.now();
  private seconds = 0;

  constructor(
    private readonly plan: Plan,
    directory: string,
  ) {
    const needs = new Set(plan.faults.flatMap((fault) => fault.needs ?? []));
    this.rig = new Rig(
      directory,
      new Random(`${plan.seed}/details`),
      needs,
      plan.patienceMs,
      plan.shards,
    );
    this.rig.flowing = (when) => this.flow(when);
    this.runners = plan.loads.map((load) => new LoadRunner(load));
  }

  async execute(): Promise<History> {
    let sampler: NodeJS.Timeout | undefined;
    await this.attempt(async () => {
      await this.rig.open(this.plan.doors, this.plan.encrypt);
      const nodes = this.rig.founders.map(endpointOfNode);
      const graceful = this.plan.faults.every((fault) => fault.graceful);
      const leaseMs = graceful ? USUAL_LEASE_MS : SHORT_LEASE_MS;
      for (const runner of this.runners) await runner.open(nodes, leaseMs);
      this.startedAt = performance.now();
      for (const runner of this.runners) runner.start();
      sampler = setInterval(() => this.sample(), SAMPLE_MS);
      await this.flow();
      await this.dealFaults().finally(() => (this.seconds = this.nowMs() / 1000));
      await this.drain();
    });
    clearInterval(sampler);
    await Promise.all(this.runners.map((runner) => this.attempt(() => this.close(runner))));
    if (this.errors.length === 0) await this.attempt(() => this.inspect());
    await this.rig.close();
    return this.history();
  }

  private async attempt(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error: unknown) => this.errors.push(messageOf(error)));
  }

  /** After a failure, a client library may wait for good for what it holds, and the report must come. */
  private async close(runner: LoadRunner): Promise<void> {
    const limit = AbortSignal.timeout(this.plan.patienceMs);
    await Promise.race([runner.close(), once(limit, 'abort')]);
    if (limit.aborted) throw new Error(`the clients of ${runner.load.name} did not close`);
  }

  /** From a shuffled deck, so that all faults are about as frequent. */
  private async dealFaults(): Promise<void> {
    const { seed, faults, minutes, count, messages } = this.plan;
    const dealer = new Random(`${seed}/faults`);
    const deck: Fault[] = [];
    const unfinished = (): boolean =>
      this.nowMs() < minutes * 60_000 || this.total('confirmed') < messages;
    if (faults.length === 0) await until('the run to end', () => !unfinished(), Infinity);
    while (
      faults.length > 0 &&
      (this.strikes.length < Math.max(count, faults.length) || unfinished())
    ) {
      if (deck.length === 0) deck.push(...dealer.shuffled(faults));
      await this.strike(deck.pop()!);
    }
    // A fault can miss by chance, as when the journal happens to commit just before the power goes.
    for (const fault of faults) {
      const hasFired = (): boolean =>
        this.strikes.some((strike) => strike.fault === fault.name && strike.fired);
      for (let deals = 0; deals < EXTRA_DEALS && !hasFired(); deals++) await this.strike(fault);
    }
  }

  private async strike(fault: Fault): Promise<void> {
    const startMs = this.nowMs();
    let strike: Strike = {
      fault: fault.name,
      detail: 'unfinished',
      startMs,
      healedMs: startMs,
      recoveredMs: undefined,
      fired: false,
    };
    try {
      const injection = await fault.inject(this.rig);
      await this.rig.hold(fault.holdMs);
      const fired = await injection.heal();
      strike = { ...strike, detail: injection.detail, fired, healedMs: this.nowMs() };
      await Promise.all([this.rig.settle(), this.flow()]);
      strike = { ...strike, recoveredMs: this.nowMs() };
      await this.events.scrape(this.rig.members);
    } finally {
      this.plan.onStrike(strike, this.strikes.push(strike), this.total('confirmed'));
    }
  }

  /** Waits for a new message to be confirmed. With one group, the first load speaks for all. */
  private async flow(when = ''): Promise<void> {
    const watched = this.rig.isSharded ? this.runners : this.runners.slice(0, 1);
    await Promise.all(
      watched.map(({ tracker, load }) => {
        const next = tracker.attempted;
        const what = `a new publish of ${load.name} to be confirmed ${when}`.trim();
        return until(what, () => tracker.newestConfirmed >= next, this.plan.patienceMs);
      }),
    );
  }

  private async drain(): Promise<void> {
    for (const runner of this.runners) runner.stop();
    const settled = (): boolean => this.runners.every((runner) => runner.unsettled === 0);
    await until('every publish to have its outcome', settled, 2 * this.plan.patienceMs);
    for (const runner of this.runners) await runner.drain();
    const empty = async (): Promise<boolean> => {
      const left = await backlogs(this.rig.admin);
      if (left.length > 0) throw new Error(left.join('; '));
      return true;
    };
    await until('the subscriptions to drain', empty, 2 * this.plan.patienceMs, 100);
    if (!this.rig.isSharded) return;
    // What is on its way between shards is in no subscription.
    const crossed = async (): Promise<boolean> => (await outboxBacklog(this.rig.members)) === 0;
    await until('the outboxes to drain', crossed, this.plan.patienceMs, 100);
    await until('the subscriptions to drain', empty, this.plan.patienceMs, 100);
  }

  /** With no consumer left, whatever a restart brings back stays to be counted. */
  private async inspect(): Promise<void> {
    const { rig } = this;
    await this.events.scrape(rig.members);
    await Promise.all(rig.members.map((node) => rig.kill(node)));
    await rig.settle();
    // A change makes the leader log a checkpoint, which each node digests from its own rows.
    await rig.admin.createTopic('chaos-end');
    this.returned = await backlogOf(rig.members);
    this.replicas = await digestsOf(rig.members);
    await this.events.scrape(rig.members);
  }

  private sample(): void {
    const [confirmed, arrived] = [this.total('confirmed'), this.total('arrived')];
    this.samples.push({ atMs: this.nowMs(), confirmed, arrived });
  }

  private total(what: 'confirmed' | 'arrived'): number {
    return sum(this.runners.map(({ tracker }) => tracker[what]));
  }

  private nowMs(): number {
    return Math.round(performance.now() - this.startedAt);
  }

  private history(): History {
    const { strikes, samples, replicas, returned, errors, seconds } = this;
    const { seed, faults, skipped } = this.plan;
    const loads = this.runners.flatMap(({ load, trackers, violations, longestStallMs }) =>
      trackers.map((tracker, copy) => ({
        load: copy > 0 ? { ...load, name: `${load.name}-${copy + 1}` } : load,
        isCopy: copy > 0,
        findings: tracker.findings(),
        violations: copy > 0 ? [] : [...violations],
        longestStallMs,
      })),
    );
    const observed = { strikes, samples, replicas, returned, errors, seconds, loads };
    return {
      seed,
      faults,
      skipped,
      ...observed,
      crashes: this.rig.crashes,
      events: this.events.totals(),
    };
  }
}
