import type { Trial } from '../case.js';
import type { Driver, Session } from '../driver.js';
import type { Traffic, TrafficShape } from '../traffic.js';

export const QUEUE = 'bench';
export const KIB = 1024;
export const MIB = KIB * KIB;

export const LARGE: TrafficShape = { size: KIB, window: 4000 };
export const SMALL: TrafficShape = { size: 100, window: 4000 };
export const AWAITED: TrafficShape = { size: KIB, window: 64, until: 'confirmed' };
export const ONE: TrafficShape = { ...AWAITED, window: 1 };
/** These two keep 64 MiB in flight. */
export const BIG: TrafficShape = { size: 64 * KIB, window: 1024 };
export const HUGE: TrafficShape = { size: 8 * MIB, window: 8 };
/** For building a backlog. */
export const UNCONSUMED: TrafficShape = { ...LARGE, until: 'confirmed' };

/** Node 0 is the leader. */
export function open(trial: Trial, driver: Driver, traffic: Traffic, node = 0): Promise<Session> {
  return driver({
    node: trial.cluster.nodes[node]!.endpoint,
    queue: trial.queue,
    fail: traffic.fail,
  });
}

/** The first makes the queue, and the rest follow. */
export async function openMany(
  count: number,
  openOne: () => Promise<Session>,
): Promise<[Session, ...Session[]]> {
  const sessions: [Session, ...Session[]] = [await openOne()];
  while (sessions.length < count) {
    const length = Math.min(50, count - sessions.length);
    sessions.push(...(await Promise.all(Array.from({ length }, openOne))));
  }
  return sessions;
}

export async function closeAll(sessions: readonly Session[]): Promise<void> {
  await Promise.all(sessions.map((session) => session.close()));
}
