import type { Logger } from 'pino';
import { QueueHome, SetShards, SettleHomes, StartMove } from '#gen/state';
import { MIB } from '../../model/limits.js';
import type { Queue } from '../../state/queue/queue.js';
import { homesOf } from '../../state/shards/homes.js';
import type { Directory } from '../catalog/directory.js';
import { Duty, rest } from '../duty.js';
import { evenOut, homeAfterGrowth, isInRoot, type Move, spreadPartition } from './plan.js';

const TICK_MS = 250;
/** The most moves under way that it starts itself. */
const MOVES_MAX = 32;
/** Traffic is compared over this long. */
const SURVEY_MS = 30_000;
/** Less than this many messages a second between two shards is not worth a move, nor less than this share. */
const TOLERATED = { rate: 2000, share: 0.4 };
/** A partition pauses while it moves, and any move takes disk and network. Larger queues stay unless told. */
const MOVED_BYTES_MAX = 256 * MIB;

interface Survey {
  readonly time: number;
  readonly published: Map<number, number>;
  readonly rates: Map<number, number>;
  readonly bytes: Map<number, number>;
}

/** On the root's leader: empties the root after growth, evens out the shards, and lifts fences. */
export class QueueBalancer {
  private readonly duty: Duty;
  private readonly timer: NodeJS.Timeout;
  private readonly unwatch: (() => void)[];
  /** The catalog's version when there was last nothing to do. */
  private restedAt = -1;
  private survey: Survey | undefined;

  constructor(
    private readonly directory: Directory,
    private readonly logger: Logger,
  ) {
    this.duty = new Duty(() => this.step(), logger);
    this.timer = setInterval(() => directory.groups.count > 0 && this.duty.call(), TICK_MS).unref();
    this.unwatch = [
      directory.onGroupsChange(this.duty.call),
      directory.onChange(() => directory.state.meta.spreading && this.duty.call()),
    ];
    this.duty.call();
  }

  stop(): void {
    clearInterval(this.timer);
    for (const unwatch of this.unwatch) unwatch();
    this.duty.stop();
  }

  private async step(): Promise<boolean> {
    const { directory } = this;
    if (directory.groups.count === 0) return false;
    await this.followShards();
    const { meta, queues } = directory.state;
    const isSurveyDue = performance.now() > (this.survey?.time ?? -Infinity) + SURVEY_MS;
    if (this.restedAt === meta.catalogVersion && !isSurveyDue) return false;
    const version = meta.catalogVersion;
    const listed = [...queues.values()].filter(
      (queue) => queue.isSubscription || queue.topic || queue.snapshot?.startTime,
    );
    const fenced = listed.filter(({ row }) => row.home?.fences.length);
    const moving = listed.filter(({ row }) => row.home?.from != null).length;
    const inRoot = listed.filter(isInRoot);
    for (const queue of fenced) while (await this.liftFence(queue));
    if (meta.downShards.length > 0) return false;
    if (inRoot.length > 0) return this.emptyRoot(inRoot, MOVES_MAX - moving);
    if (moving > 0) return false;
    if (isSurveyDue || meta.spreading) {
      if (isSurveyDue) await this.takeSurvey(listed);
      const move = this.nextMove(isSurveyDue);
      if (move) return this.start(move);
      const spread = new SetShards({ count: meta.shardCount, hasSpread: true });
      if (meta.spreading) await directory.core.run('setShards', spread);
    }
    if (fenced.length === 0) this.restedAt = version;
    return false;
  }

  private async followShards(): Promise<void> {
    const { groups, state, core } = this.directory;
    const { count } = groups;
    const down = Array.from({ length: count }, (_, shard) => shard).filter(
      (shard) => state.meta.shardCount > 0 && groups.problem(shard) !== '',
    );
    const isGrown = count > state.meta.shardCount;
    if (!isGrown && down.join() === state.meta.downShards.join()) return;
    if (isGrown) this.survey = undefined;
    await core.run('setShards', new SetShards({ count, down }));
  }

  private async emptyRoot(queues: readonly Queue[], room: number): Promise<boolean> {
    let started = 0;
    for (const queue of queues) {
      if (started >= room) break;
      const { state } = this.directory;
      const isThere = state.queues.get(queue.id) === queue && isInRoot(queue);
      const shard = isThere ? homeAfterGrowth(state, queue) : undefined;
      if (shard !== undefined && (await this.start({ queues: [queue], shard }))) started++;
    }
    return started > 0;
  }

  /** Counts of queues settle a new shard's share. After that only traffic moves any. */
  private nextMove(hasNewRates: boolean): Move | undefined {
    const { state } = this.directory;
    const { rates, bytes } = this.survey!;
    const mayMove = ({ id, settings }: Queue): boolean =>
      !settings.exclusive && (bytes.get(id) ?? 0) <= MOVED_BYTES_MAX;
    const isWhole = (queue: Queue): boolean => (queue.topic?.partitions.length ?? 0) <= 1;
    if (state.meta.spreading) {
      const count = (queue: Queue): number => Number(isWhole(queue));
      const mayGo = (queue: Queue): boolean => mayMove(queue) && isWhole(queue);
      return spreadPartition(state, mayMove) ?? evenOut(state, count, () => 1, mayGo);
    }
    if (!hasNewRates) return undefined;
    return evenOut(
      state,
      ({ id }) => rates.get(id) ?? 0,
      (heaviest) => Math.max(TOLERATED.rate, TOLERATED.share * heaviest),
      (queue) => mayMove(queue) && isWhole(queue),
    );
  }

  private start({ queues, shard }: Move): Promise<boolean> {
    const ids = queues.map(({ id }) => id);
    this.logger.debug({ queues: ids, shard }, 'moving queues');
    return this.directory.core.run('startMove', new StartMove({ queues: ids, shard }));
  }

  private async takeSurvey(queues: readonly Queue[]): Promise<void> {
    const { directory, survey: last } = this;
    const time = performance.now();
    const survey: Survey = { time, published: new Map(), rates: new Map(), bytes: new Map() };
    for (let shard = 0; shard < directory.count; shard++) {
      const here = queues.filter((queue) => homesOf(queue)[0] === shard).map(({ id }) => id);
      for (let start = 0; start < here.length; start += 1000) {
        const ids = here.slice(start, start + 1000);
        const all = await directory.system(shard).readStats(ids);
        for (const [at, id] of ids.entries()) {
          const { totals, backlogBytes } = all[at]!;
          const published = totals?.published ?? 0;
          const added = published - (last?.published.get(id) ?? published);
          survey.published.set(id, published);
          survey.rates.set(id, last ? (1000 * Math.max(0, added)) / (time - last.time) : 0);
          survey.bytes.set(id, backlogBytes);
        }
        await rest(1);
      }
    }
    this.survey = survey;
  }

  /** Every slice must have finished what came before it, and it and every partition have reached their homes. */
  private async liftFence(queue: Queue): Promise<boolean> {
    const { directory } = this;
    const { id, row, incoming } = queue;
    const { home } = row;
    if (!home?.fences.length || home.from !== null) return false;
    const version = directory.state.meta.catalogVersion;
    for (const { source } of incoming)
      if (source.partitions.some((each) => each.row.home?.from != null)) return false;
    for (const shard of homesOf(queue)) {
      if (directory.state.meta.downShards.includes(shard)) return false;
      await directory.reach(shard, version);
      if (!(await directory.system(shard).readFenceIsClear(id))) return false;
    }
    const drained = [new QueueHome({ queue: id, home })];
    await directory.core.run('settleHomes', new SettleHomes({ drained }));
    return queue.row.home?.fences[0] !== home.fences[0];
  }
}
