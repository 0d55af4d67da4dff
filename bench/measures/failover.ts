import type { Measure } from '../case.js';
import type { Driver } from '../driver.js';
import { Traffic } from '../traffic.js';
import { LARGE, open } from './sessions.js';
import { warmUp } from './throughput.js';

const PROBE_MS = 5;

/** From a signal to the leader until a message published after it is confirmed through a survivor. */
export function failover(driver: Driver, signal: 'SIGKILL' | 'SIGSTOP'): Measure {
  return async (trial) => {
    const traffic = new Traffic(LARGE);
    await (await open(trial, driver, traffic)).close();
    const session = await open(trial, driver, traffic, 1);
    const confirmed: number[] = [];
    let firstAfter = Infinity;
    let recoveredAt = 0;
    traffic.onRefusal = () => {};
    traffic.onConfirm = (sequence) => {
      confirmed.push(sequence);
      if (sequence >= firstAfter) recoveredAt ||= performance.now();
    };
    const timer = setInterval(() => traffic.send(session), PROBE_MS);
    await traffic.waitFor('confirm', () => confirmed.length > 0);
    await warmUp(trial, traffic);

    const { pid } = trial.cluster.nodes[0]!;
    process.kill(pid, signal);
    const struckAt = performance.now();
    firstAfter = traffic.sent;
    await traffic.waitFor('confirm after the failover', () => recoveredAt > 0);
    clearInterval(timer);
    // A peer would wait a minute for the frozen node before it let a consumer in.
    if (signal === 'SIGSTOP') process.kill(pid, 'SIGKILL');

    await session.consume(traffic.receive);
    await traffic.waitFor('full delivery', () => confirmed.every((at) => traffic.hasArrived(at)));
    await session.close();
    return { failover: recoveredAt - struckAt };
  };
}
