// One measurement in a process of its own, so that no system inherits another's heap or JIT state.
import '../cluster/harness/offline.js';
import { GROUPS } from './cases/index.js';
import { QUEUE } from './measures/sessions.js';
import { allEntries } from './plan.js';
import type { Order, Report } from './trials.js';

const { keys, options } = JSON.parse(process.argv[2]!) as Order;
// Exiting runs the handlers that end the brokers.
for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.on(event, () => process.exit(1));

const all = allEntries(GROUPS);
const planned = keys.map((key) => all.find((each) => each.key === key)!);
const { directory, seconds, scale } = options;
const scaled = (count: number): number => Math.ceil(count * scale);
const cluster = await planned[0]!.entry.system.start(options);
for (const [index, { key, entry }] of planned.entries()) {
  const queue = index === 0 ? QUEUE : `${QUEUE}${index}`;
  const figures = await entry.measure({ cluster, directory, queue, seconds, scaled });
  await new Promise((resolve) => process.send!({ key, figures } satisfies Report, resolve));
}
await cluster.stop();
process.exit(0);
