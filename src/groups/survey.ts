import { CopyReport, type PlacedShard, type Site, Standing } from '#gen/peer';
import type { Driver } from '../replica/driver.js';

/** What one member has said of itself. */
export interface Sighting {
  readonly site: Site | undefined;
  readonly copies: readonly CopyReport[];
  readonly standing: Standing | null | undefined;
  readonly retiring: boolean;
  readonly diskLow: boolean;
}

/** What the members that can be reached say of their copies of one shard. */
export interface ShardSurvey {
  leader: string;
  /** Those that serve, the leader first. */
  hosts: string[];
  readonly reports: Map<string, CopyReport>;
}

/** By name: the members whose statuses are arriving, in the root group's exchange. */
export function sightings(driver: Driver | undefined): Map<string, Sighting> {
  const seen = new Map<string, Sighting>();
  if (!driver) return seen;
  const { peerStatuses, raft } = driver;
  for (const { id, name } of raft.configuration.members) {
    const status = peerStatuses.statusOf(id);
    if (!status || peerStatuses.isSilent(id)) continue;
    const { site, retiring, diskLow } = status;
    // A standby's lag has grown since it told of it, unless it has caught up meanwhile.
    const aged = (told: Standing | null): Standing | null =>
      told && new Standing({ ...told, lagMs: told.lagMs + Math.ceil(peerStatuses.silentMs(id)) });
    const standing = aged(status.standing);
    const copies = standing
      ? status.copies.map((copy) => new CopyReport({ ...copy, standing: aged(copy.standing) }))
      : status.copies;
    seen.set(name, { site: site ?? undefined, copies, standing, retiring, diskLow });
  }
  return seen;
}

export function surveyShards(
  placed: readonly PlacedShard[],
  seen: ReadonlyMap<string, Sighting>,
): ShardSurvey[] {
  const shards = Array.from(placed, (): ShardSurvey => ({
    leader: '',
    hosts: [],
    reports: new Map(),
  }));
  for (const [name, { copies }] of seen) {
    for (const report of copies) {
      const survey = shards[report.shard];
      if (!survey || placed[report.shard]!.formerGroups.includes(report.clusterId)) continue;
      // One that has been deposed may not know it yet.
      if (report.leadsTerm > (survey.reports.get(survey.leader)?.leadsTerm ?? 0))
        survey.leader = name;
      survey.reports.set(name, report);
      if (report.serving) survey.hosts.push(name);
    }
  }
  for (const { hosts, leader } of shards)
    hosts.sort((a, b) => Number(b === leader) - Number(a === leader));
  return shards;
}

/** A standby is as far behind as the oldest of its copies. Undefined for any other member. */
export function lagOf({ standing, copies }: Sighting): number | undefined {
  return standing
    ? Math.max(standing.lagMs, ...copies.map((copy) => copy.standing?.lagMs ?? 0))
    : undefined;
}
