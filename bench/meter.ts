import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { sum } from '../cluster/harness/statistics.js';

/** Linux counts CPU time in hundredths of a second on every platform that Node runs on. */
const MICROS_PER_TICK = 10_000;
const SECTOR_BYTES = 512;

/** Of all the threads of these processes, in the kernel and out of it. */
export function cpuMicros(pids: readonly number[]): number {
  const ticks = pids.map((pid) => {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const [user, kernel] = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 13);
    return Number(user) + Number(kernel);
  });
  return sum(ticks) * MICROS_PER_TICK;
}

export function ownCpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

function field(pid: number, file: string, name: string): number {
  const text = readFileSync(`/proc/${pid}/${file}`, 'latin1');
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(text)?.[1]);
}

/** Of the largest of these processes. */
export function residentMiB(pids: readonly number[]): number {
  return Math.max(...pids.map((pid) => field(pid, 'status', 'VmRSS'))) / 1024;
}

export function peakResidentMiB(pids: readonly number[]): number {
  return Math.max(...pids.map((pid) => field(pid, 'status', 'VmHWM'))) / 1024;
}

/**
 * What the device under `directory` has written, once it has caught up, or NaN if there is none.
 * A process's own counter takes each page of the cache as whole, and a page may be 2 MiB.
 */
export async function writtenBytes(directory: string): Promise<number> {
  const run = promisify(execFile);
  await run('sync', ['-f', directory]);
  const { stdout: device } = await run('stat', ['-c', '%Hd:%Ld', directory]);
  const file = `/sys/dev/block/${device.trim()}/stat`;
  if (!existsSync(file)) return Number.NaN;
  return SECTOR_BYTES * Number(readFileSync(file, 'latin1').trim().split(/\s+/)[6]);
}
