import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { secondsOf, until } from '../../cluster/harness/wait.js';
import type { Measure } from '../case.js';
import { listen } from '../drivers/push.js';
import { cpuMicros } from '../meter.js';
import { Traffic } from '../traffic.js';
import { LARGE, MIB } from './sessions.js';
import { warmUp } from './throughput.js';

/** MB a second, for one file that is written in order and then synced. */
export async function speedOfDisk(directory: string, bytes: number): Promise<number> {
  const path = join(directory, 'speed');
  const chunk = randomBytes(4 * MIB);
  const file = await open(path, 'w');
  let written = 0;
  const seconds = await secondsOf(async () => {
    while (written < bytes) written += (await file.write(chunk)).bytesWritten;
    await file.datasync();
  });
  await file.close();
  await rm(path);
  return written / 1e6 / seconds;
}

/** Another process posts to the endpoint of the push cases, with so many requests in flight. */
export function barePosts(width: number): Measure {
  return async (trial) => {
    const traffic = new Traffic(LARGE);
    let posts = 0;
    const { url } = await listen(0, () => posts++, traffic.fail);
    const poster = fork(new URL('poster.js', import.meta.url), [url, `${width}`, `${LARGE.size}`]);
    process.on('exit', () => poster.kill());
    await until('a post', () => posts);
    await warmUp(trial, traffic);
    const [first, firstCpu] = [posts, cpuMicros([poster.pid!])];
    const seconds = await secondsOf(() => traffic.run(trial.seconds));
    const count = posts - first;
    return { rate: count / seconds, brokerCpu: (cpuMicros([poster.pid!]) - firstCpu) / count };
  };
}
