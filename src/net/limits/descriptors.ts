import { LIMITS } from '../../model/limits.js';

/** Log files, the store, peers, pushes and the runtime take this many at least, and a quarter up to the most. */
const KEPT = { least: 160, most: 4096 };
const PROBES = { least: 4, most: 256 };
const CLIENTS_LEAST = 16;

/** How many files and sockets this process may have open. */
export function descriptorLimit(): number {
  // Otherwise the report looks up the name of each socket's address.
  Object.assign(process.report, { excludeNetwork: true });
  const { userLimits } = process.report.getReport() as {
    userLimits?: { open_files?: { soft: number | string } };
  };
  const soft = userLimits?.open_files?.soft;
  return typeof soft === 'number' ? soft : Infinity;
}

/** How many connections the client ports, and the metrics port, may have. */
export function connectionBounds(descriptors: number): { clients: number; probes: number } {
  const within = (value: number, { least, most }: typeof KEPT): number =>
    Math.min(Math.max(Math.floor(value), least), most);
  const probes = within(descriptors / 20, PROBES);
  const spare = descriptors - within(descriptors / 4, KEPT) - probes;
  return { clients: within(spare, { least: CLIENTS_LEAST, most: LIMITS.connections }), probes };
}
