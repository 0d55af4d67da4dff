import type { Measure, Trial } from '../case.js';
import type { Driver } from '../driver.js';
import type { Figures } from '../figures.js';
import { cpuMicros, ownCpuMicros, writtenBytes } from '../meter.js';
import { pidsOf } from '../systems/system.js';
import { Traffic, type TrafficShape } from '../traffic.js';
import { closeAll, open, openMany } from './sessions.js';

const WARM_UP_SECONDS = 2;

/** The rate and cost of the messages that are both confirmed and consumed during `work`. */
export async function costOf(
  trial: Trial,
  traffic: Traffic,
  work: () => Promise<void>,
): Promise<Figures> {
  const pids = pidsOf(trial.cluster);
  const read = (): Record<'ms' | 'messages' | 'broker' | 'client', number> => ({
    ms: performance.now(),
    messages: traffic.completed,
    broker: cpuMicros(pids),
    client: ownCpuMicros(),
  });
  const each = (): number[] => pids.map((pid) => cpuMicros([pid]));
  const [before, eachBefore] = [read(), each()];
  await work();
  const after = read();
  const busiest = Math.max(...each().map((micros, at) => micros - eachBefore[at]!));
  const messages = after.messages - before.messages;
  if (messages === 0) throw new Error('no message got through while the clock ran');
  return {
    rate: (messages * 1000) / (after.ms - before.ms),
    brokerCpu: (after.broker - before.broker) / messages,
    busiestCpu: busiest / messages,
    clientCpu: (after.client - before.client) / messages,
  };
}

export async function warmUp(trial: Trial, traffic: Traffic): Promise<void> {
  await traffic.run(Math.min(WARM_UP_SECONDS, trial.seconds));
}

/** Warms up and measures. A wide fan-out on a slow system moves in waves of seconds, so each lasts for a whole window at least. */
export async function warmCostOf(
  trial: Trial,
  traffic: Traffic,
  warm: typeof warmUp,
): Promise<Figures> {
  const forWholeWindow = async (work: Promise<void>): Promise<void> => {
    const end = traffic.arrived + traffic.shape.window;
    await work;
    await traffic.waitFor('full window', () => traffic.arrived >= end);
  };
  await forWholeWindow(warm(trial, traffic));
  return costOf(trial, traffic, () => forWholeWindow(traffic.run(trial.seconds)));
}

/** Publishes and consumes as fast as the window allows. */
export function throughput(
  driver: Driver,
  shape: TrafficShape,
  { connections = 1, node = 0, warm = warmUp } = {},
): Measure {
  return async (trial) => {
    const traffic = new Traffic(shape);
    const sessions = await openMany(connections, () => open(trial, driver, traffic, node));
    await sessions[0].consume(traffic.receive);
    const term = await trial.cluster.term?.();
    const writtenBefore = await writtenBytes(trial.directory);
    traffic.start(sessions);
    const figures = await warmCostOf(trial, traffic, warm);
    await traffic.finish();
    const written = (await writtenBytes(trial.directory)) - writtenBefore;
    if (written)
      figures.written = written / trial.cluster.nodes.length / (traffic.sent * shape.size);
    if (term !== undefined) figures.elections = (await trial.cluster.term!()) - term;
    await closeAll(sessions);
    return figures;
  };
}
