// A thread that beats on time. The event loop's timers are up to a millisecond late, which is more
// than the latency to be measured. Each beat carries the time of the first.
import { parentPort, workerData } from 'node:worker_threads';

const now = (): number => Number(process.hrtime.bigint()) / 1e6;
const never = new Int32Array(new SharedArrayBuffer(4));
const origin = now();
for (let beat = 1; ; beat++) {
  parentPort!.postMessage(origin);
  Atomics.wait(never, 0, 0, origin + beat * (workerData as number) - now());
}
