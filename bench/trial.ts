// One measurement in a process of its own, so that no system inherits another's heap or JIT state.
import '../cluster/harness/offline.js';
import type { TrialOptions } from './case.js';
import { GROUPS } from './cases/index.js';
import { allEntries } from './plan.js';

const [key, options] = process.argv.slice(2);
// Exiting runs the handlers that end the brokers.
for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.on(event, () => process.exit(1));

const { entry } = allEntries(GROUPS).find((planned) => planned.key === key)!;
const figures = await entry.run(JSON.parse(options!) as TrialOptions);
process.send!(figures, () => process.exit(0));
