import { Worker } from 'node:worker_threads';
import { percentile } from '../../cluster/harness/statistics.js';
import type { Measure } from '../case.js';
import type { Driver, Session } from '../driver.js';
import { Traffic } from '../traffic.js';
import { LARGE, open } from './sessions.js';
import { costOf, warmUp } from './throughput.js';

/** A slower load would leave a system cold, so it is warmed at this rate. */
const WARMING_RATE = 1000;

/** From the intended send time to delivery: cold, during the warm-up of a new cluster, and then warm. */
export function latency(driver: Driver, rate: number): Measure {
  return async (trial) => {
    const traffic = new Traffic(LARGE);
    const session = await open(trial, driver, traffic);
    await session.consume(traffic.receive);
    let paced = pace(traffic, session, rate);
    const delays: number[] = [];
    traffic.onArrival = (sequence) =>
      (delays[sequence] = performance.now() - paced.dueAt[sequence]!);
    await warmUp(trial, traffic);
    const cold = traffic.sent;
    for (const next of rate < WARMING_RATE ? [WARMING_RATE, rate] : []) {
      paced.stop();
      await traffic.finish();
      paced = pace(traffic, session, next);
      if (next !== rate) await warmUp(trial, traffic);
    }

    const first = traffic.sent;
    const { brokerCpu, clientCpu } = await costOf(trial, traffic, () => traffic.run(trial.seconds));
    paced.stop();
    await traffic.finish();
    await session.close();
    const [early, warm, late] = [
      delays.slice(0, cold),
      delays.slice(first),
      paced.lateBy.slice(first),
    ];
    return {
      p50: percentile(warm, 0.5),
      p99: percentile(warm, 0.99),
      coldP50: percentile(early, 0.5),
      coldP99: percentile(early, 0.99),
      lateP50: percentile(late, 0.5),
      lateP99: percentile(late, 0.99),
      brokerCpu,
      clientCpu,
    };
  };
}

/** By sequence number, in milliseconds. */
export interface Paced {
  readonly dueAt: readonly number[];
  readonly lateBy: readonly number[];
  stop(): void;
}

/** Sends so many a second, whether or not the broker keeps up. Above 1,000, those of a millisecond are due together. */
export function pace(traffic: Traffic, session: Session, rate: number): Paced {
  const first = traffic.sent;
  const dueAt = Array.from({ length: first }, () => 0);
  const lateBy = [...dueAt];
  const periodMs = Math.max(1, 1000 / rate);
  const skew = Number(process.hrtime.bigint()) / 1e6 - performance.now();
  const metronome = new Worker(new URL('metronome.js', import.meta.url), { workerData: periodMs });
  let beats = 0;
  metronome.on('error', traffic.fail).on('message', (origin: number) => {
    const due = origin - skew + beats++ * periodMs;
    while (traffic.sent - first < (beats * periodMs * rate) / 1000) {
      dueAt.push(due);
      lateBy.push(performance.now() - due);
      traffic.send(session);
    }
  });
  return { dueAt, lateBy, stop: () => void metronome.removeAllListeners('message').terminate() };
}
