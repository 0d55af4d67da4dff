// A test's timeout cannot fire while its thread is stuck, and none covers a file's top level.
import { Worker } from 'node:worker_threads';
import { beforeAll, expect } from 'vitest';

const workerData = {
  file: expect.getState().testPath,
  limitMs: Number(process.env.TEST_STUCK_MS ?? 240_000),
};
const thread = new Worker(new URL('watchdog-thread.js', import.meta.url), {
  workerData,
  execArgv: [],
});
thread.unref();

// Taken before a test can put a fake in its place.
const { setInterval } = globalThis;
beforeAll(() => void setInterval(() => thread.postMessage(0), 1000).unref());
