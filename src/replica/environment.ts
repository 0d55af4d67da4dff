import { randomInt } from 'node:crypto';
import { nodeDisk, type Disk } from '../storage/index.js';
import type { Network } from '../transport/network.js';
import { TcpNetwork, type TcpOptions } from '../transport/tcp.js';

export interface Clock {
  /** Milliseconds from any origin. It never falls. */
  monotonic(): number;
  /** Milliseconds since 1970. It may jump. */
  wall(): number;
  /** Like `setInterval`. Gives a function that stops it. */
  every(intervalMs: number, callback: () => void): () => void;
  /** Like `setImmediate`. */
  soon(callback: () => void): void;
}

/** All that a replica takes from the world. The simulator supplies its own. */
export interface Environment {
  readonly clock: Clock;
  /** From 0 up to 1. */
  readonly random: () => number;
  readonly network: Network;
  readonly disk: Disk;
}

const RANDOM_RANGE = 2 ** 47;

export const secureRandom = (): number => randomInt(RANDOM_RANGE) / RANDOM_RANGE;

export function realEnvironment(options: TcpOptions): Environment {
  const clock: Clock = {
    monotonic: () => performance.now(),
    wall: () => Date.now(),
    every(intervalMs, callback) {
      const timer = setInterval(callback, intervalMs);
      return () => clearInterval(timer);
    },
    soon: (callback) => void setImmediate(callback),
  };
  return { clock, random: secureRandom, network: new TcpNetwork(options), disk: nodeDisk };
}

/** Sixteen hexadecimal digits. */
export function randomId(random: () => number): string {
  const half = (): string => (2 ** 32 + Math.floor(random() * 2 ** 32)).toString(16).slice(1);
  return half() + half();
}
