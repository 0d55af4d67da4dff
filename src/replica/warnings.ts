import type { ReplicaContext } from './context.js';
import type { Driver } from './driver.js';

/** What needs an operator on this node, though the cluster may serve. Each follows the node's name. */
export function warningsOf(context: ReplicaContext, driver: Driver | undefined): string[] {
  const warnings: string[] = [];
  if (context.salvageFiles > 0) {
    warnings.push('holds confirmed messages that the cluster has lost: run "wherry salvage" there');
  }
  if (driver?.diskPressure.paused)
    warnings.push('has a full disk, and takes no entries until it has room');
  else if (driver?.storage.spaceLow) warnings.push('is short of disk space');
  if (driver?.raft.leadership && context.time.leadMs > 0) {
    const seconds = Math.round(context.time.leadMs / 1000);
    warnings.push(`finds cluster time ${seconds} s ahead of the clocks, which were set back`);
  }
  return warnings;
}
