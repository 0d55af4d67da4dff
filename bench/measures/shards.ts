import { diskMegabytes } from '../../cluster/harness/files.js';
import { untilBalanced } from '../../cluster/harness/shards.js';
import { percentile } from '../../cluster/harness/statistics.js';
import { secondsOf, sleep } from '../../cluster/harness/wait.js';
import type { Measure, Trial } from '../case.js';
import type { Driver } from '../driver.js';
import { openAmqp } from '../drivers/amqp.js';
import { subscriptionName } from '../drivers/sdk.js';
import { cpuMicros } from '../meter.js';
import { pidsOf } from '../systems/system.js';
import type { RunningWherry } from '../systems/wherry.js';
import { Traffic } from '../traffic.js';
import { pace } from './latency.js';
import { fill, withClient } from './memory.js';
import { closeAll, LARGE, open, QUEUE } from './sessions.js';
import { warmCostOf, warmUp } from './throughput.js';

const SETTLE_SECONDS = 3;
/** Of CPU, for each member: before a cluster's first load, and before each further one. */
const WARM_UP_MICROS = { first: 4_000_000, further: 1_500_000 };
const AFTER_KILL_SECONDS = 3;
/** Messages a second that look for a pause: each of 12 queues gets one every 6 ms. */
const PROBE_RATE = 2000;

/** Each process compiles the hot code for itself, and a dozen on few cores take long to get that done. */
export async function warmUpEach(trial: Trial, traffic: Traffic): Promise<void> {
  const pids = pidsOf(trial.cluster);
  const members = trial.cluster.nodes.flatMap(({ pid, workerPids }) => workerPids ?? pid);
  const micros = WARM_UP_MICROS[trial.queue === QUEUE ? 'first' : 'further'];
  const end = cpuMicros(pids) + trial.scaled(micros) * members.length;
  while (cpuMicros(pids) < end) await traffic.run(0.2);
}

/** The largest data directory of a node, while a backlog waits. */
export function fullestDisk(driver: Driver, count: number): Measure<RunningWherry> {
  return async (trial) => {
    const { sessions } = await fill(trial, driver, trial.scaled(count));
    await closeAll(sessions);
    await sleep(1000 * Math.min(SETTLE_SECONDS, trial.seconds));
    const sizes = trial.cluster.members.map(({ dataDir }) => diskMegabytes(dataDir));
    return { fullestDisk: Math.max(...sizes) };
  };
}

/** All that the idle cluster spends, on every copy, is put down to its shards. */
export function idleShards(shards: number): Measure {
  return async (trial) => {
    await sleep(1000 * Math.min(SETTLE_SECONDS, trial.seconds));
    const pids = pidsOf(trial.cluster);
    const before = cpuMicros(pids);
    const seconds = await secondsOf(() => sleep(1000 * trial.seconds));
    const idleCpu = (cpuMicros(pids) - before) / seconds / 10_000;
    return { idleCpu, idleShardCpu: idleCpu / shards };
  };
}

/** The slowest confirm after a kill: in the shards that the member led, and in the others. */
export function pauseAtKill(driver: Driver, queues: number): Measure<RunningWherry> {
  return async (trial) => {
    const traffic = new Traffic(LARGE);
    const session = await open(trial, driver, traffic);
    await session.consume(traffic.receive);
    const leaders = await withClient(trial, async (client) => {
      const { shards } = await client.cluster.status();
      const names = Array.from({ length: queues }, (_, index) => subscriptionName(QUEUE, index));
      const homes = await Promise.all(names.map((name) => client.describeSubscription(name)));
      return homes.map((home) => shards[home.shards[0]!]!.leader);
    });
    const victim = trial.cluster.members.findLast(({ name }) => leaders.includes(name))!;
    const paced = pace(traffic, session, PROBE_RATE);
    await warmUp(trial, traffic);

    const slowest = { failover: 0, slowest: 0 };
    traffic.onConfirm = (sequence) => {
      const figure = leaders[sequence % queues] === victim.name ? 'failover' : 'slowest';
      slowest[figure] = Math.max(slowest[figure], performance.now() - paced.dueAt[sequence]!);
    };
    victim.signal('SIGKILL');
    await traffic.run(AFTER_KILL_SECONDS);
    paced.stop();
    await traffic.finish();
    await session.close();
    return slowest;
  };
}

/** From publish to delivery at half of full speed: before a node is added, and until it has its share. */
export function whileAddingNode(driver: Driver): Measure<RunningWherry> {
  return async (trial) => {
    const traffic = new Traffic(LARGE);
    const session = await open(trial, driver, traffic);
    await session.consume(traffic.receive);
    traffic.start([session]);
    const full = await warmCostOf(trial, traffic, warmUpEach);
    await traffic.finish();

    const rate = full.rate! / 2;
    const paced = pace(traffic, session, rate);
    const p99During = async (work: () => Promise<unknown>): Promise<number> => {
      const delays: number[] = [];
      traffic.onArrival = (sequence) => delays.push(performance.now() - paced.dueAt[sequence]!);
      await work();
      return percentile(delays, 0.99);
    };
    await warmUp(trial, traffic);
    const p99Before = await p99During(() => traffic.run(trial.seconds));
    const startedAt = performance.now();
    const p99 = await p99During(async () => {
      await (await trial.cluster.local.addNode()).ready();
      await withClient(trial, (client) => untilBalanced(client));
    });
    const seconds = (performance.now() - startedAt) / 1000;
    paced.stop();
    await traffic.finish();
    await session.close();
    return { rate, p99Before, p99, seconds };
  };
}

/** One after another. Without a name, as a client does for each call that wants an answer. */
export function declareAndDelete(count: number, name = ''): Measure {
  return async (trial) => {
    const connection = await openAmqp(trial.cluster.nodes[0]!.endpoint);
    const channel = await connection.createChannel();
    const cycle = async (times: number): Promise<void> => {
      for (let done = 0; done < times; done++) {
        const { queue } = await channel.assertQueue(name, { exclusive: name === '' });
        await channel.deleteQueue(queue);
      }
    };
    await cycle(trial.scaled(count / 4));
    const seconds = await secondsOf(() => cycle(trial.scaled(count)));
    await connection.close();
    return { seconds };
  };
}
