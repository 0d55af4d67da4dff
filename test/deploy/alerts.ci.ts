import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { PARTS } from '../docs/parts.js';
import { tempDir } from '../support/index.js';
import { CHART, run } from './chart.js';

const FILE = resolve(CHART, 'files/alerts.yaml');
const rules = parse(readFileSync(FILE, 'utf8')).groups.flatMap((group) => group.rules);

const one = (metric, values, labels = '', node = 'n1') => ({
  series: `${metric}{job="wherry",instance="${node}",${labels}}`,
  values,
});
const all = (metric, values, labels = '') =>
  ['n1', 'n2', 'n3'].map((node) => one(metric, values, labels, node));
const queue = (figure, values, labels = '') =>
  all(`wherry_subscription_${figure}`, values, `namespace="shop",subscription="billing",${labels}`);
const lag = (values, partition = 0) =>
  all(
    'wherry_group_lag_messages',
    values,
    `namespace="shop",group="reports",topic="clicks",partition="${partition}"`,
  );
const leader = one('wherry_raft_is_leader', '1x40');
const disk = (free) => [
  one('wherry_disk_free_bytes', free),
  one('wherry_disk_size_bytes', '1000x40'),
];
const dropped = (values, reason = 'expired') => [
  leader,
  ...queue('dropped_total', values, `reason="${reason}"`),
];
const pushes = (acked) => [
  queue('push_failures_total', '0+6x40')[0],
  ...queue('acked_total', acked),
];
const refused = (values, cause) => all('wherry_publish_refused_total', values, `cause="${cause}"`);
const quota = (used, max) => [
  ...all('wherry_namespace_used_bytes', `${used}x40`, 'namespace="shop"'),
  ...all('wherry_namespace_quota_bytes', `${max}x40`, 'namespace="shop"'),
];
const NODE = { instance: 'n1' };
const QUEUE = { namespace: 'shop', subscription: 'billing' };

/** For each alert: its labels, the series that fire it at minute 40, and near misses that must not. */
const CASES = {
  WherryNoLeader: [
    {},
    [
      [...all('up', '1x40'), ...all('wherry_raft_is_leader', '0x40')],
      all('up', '0x40'),
      [...all('up', '1x40'), one('wherry_raft_is_leader', '1x40', 'shard="2"')],
    ],
    [
      [...all('up', '1x40'), one('wherry_raft_is_leader', '1x39 0')],
      [...all('up', '1x40'), one('wherry_raft_is_leader', '1x40', 'shard="meta"')],
    ],
  ],
  WherryStandbyBehind: [
    NODE,
    [[one('wherry_standby_lag_seconds', '0+60x40', 'standby="n1"')]],
    [[one('wherry_standby_lag_seconds', '0.2x39 90', 'standby="n1"')]],
  ],
  WherryShardUnavailable: [
    { shard: '2' },
    [[...all('wherry_shards', '3x40'), ...all('wherry_shard_available', '0x40', 'shard="2"')]],
    [
      [...all('wherry_shards', '3x40'), ...all('wherry_shard_available', '1x39 0', 'shard="2"')],
      [...all('wherry_shards', '1x40'), ...all('wherry_shard_available', '0x40', 'shard="0"')],
    ],
  ],
  WherryOutboxStuck: [
    { shard: '2' },
    [all('wherry_outbox_oldest_age_seconds', '0+60x40', 'shard="2"')],
    [all('wherry_outbox_oldest_age_seconds', '2x40', 'shard="2"')],
  ],
  WherryNodeDown: [
    NODE,
    [[one('up', '0x40')], [one('wherry_ready', '0x40')]],
    [[one('up', '1x37 0x2')]],
  ],
  WherryMemberUnreachable: [
    { follower: 'n2' },
    [[one('wherry_raft_follower_reachable', '0x40', 'follower="n2"')]],
    [[one('wherry_raft_follower_reachable', '1x37 0x2', 'follower="n2"')]],
  ],
  WherryReplicaBehind: [
    { follower: 'n2' },
    [[one('wherry_raft_follower_lag_entries', '0+100x40', 'follower="n2"')]],
    [[one('wherry_raft_follower_lag_entries', '20x40', 'follower="n2"')]],
  ],
  WherryReplicaDamaged: [
    NODE,
    [
      [one('wherry_replica_rebuilds_total', '0x30 1x9')],
      [one('wherry_replica_repairs_total', '0x30 1x9')],
      [one('wherry_replica_repairs_total', '1x40'), one('process_start_time_seconds', '0x40')],
      [one('wherry_replica_rebuilds_total', '1x40'), one('process_start_time_seconds', '0x40')],
    ],
    [[one('wherry_replica_rebuilds_total', '1x40'), one('process_start_time_seconds', '-9000x40')]],
  ],
  WherryDamageNotMended: [
    NODE,
    [[one('wherry_storage_damaged_segments', '1x40')]],
    [[one('wherry_storage_damaged_segments', '0x35 1x4')]],
  ],
  WherryMessagesToSalvage: [
    NODE,
    [[one('wherry_replica_salvage_files', '0x39 1')]],
    [[one('wherry_replica_salvage_files', '1x39 0')]],
  ],
  WherryClocksSetBack: [
    {},
    [all('wherry_cluster_time_lead_seconds', '600x40')],
    [all('wherry_cluster_time_lead_seconds', '30x40')],
  ],
  WherryDiskLow: [NODE, [[one('wherry_disk_low', '1x40')]], [[one('wherry_disk_low', '0x39 1')]]],
  WherryReplicaPaused: [
    NODE,
    [[one('wherry_replica_paused', '1x40')]],
    [[one('wherry_replica_paused', '0x39 1')]],
  ],
  WherryReplicasDiffer: [
    {},
    [all('wherry_replica_digest_mismatches_total', '0x35 1x4')],
    [all('wherry_replica_digest_mismatches_total', '0x5 1x34')],
  ],
  WherryDiskFilling: [NODE, [disk('100x40'), disk('600-5x40')], [disk('400x40')]],
  WherryDiskFull: [
    {},
    [all('wherry_disk_space_low', '1x40')],
    [all('wherry_disk_space_low', '0x40')],
  ],
  WherryCertificateExpiring: [
    { certificate: 'node' },
    [all('wherry_tls_certificate_expiry_seconds', '86400x40', 'certificate="node"')],
    [all('wherry_tls_certificate_expiry_seconds', '2000000x40', 'certificate="node"')],
  ],
  WherrySecretNotLoaded: [
    NODE,
    [[one('wherry_secret_reload_failing', '1x40')]],
    [[one('wherry_secret_reload_failing', '0x39 1')]],
  ],
  WherryConnectionsNearLimit: [
    NODE,
    [[one('wherry_connections', '90x40'), one('wherry_connections_max', '100x40')]],
    [[one('wherry_connections', '70x40'), one('wherry_connections_max', '100x40')]],
  ],
  WherryPublishesRefused: [
    { cause: 'quota' },
    [refused('0x35 1x4', 'quota')],
    [refused('0x5 9x34', 'quota'), refused('0+9x40', 'rate')],
  ],
  WherryQuotaNearlyUsed: [{ namespace: 'shop' }, [quota(95, 100)], [quota(85, 100), quota(95, 0)]],
  WherryQuotaFull: [
    { namespace: 'shop' },
    [[one('wherry_namespace_full', '1x40', 'namespace="shop"')]],
    [all('wherry_namespace_full', '0x39 1', 'namespace="shop"')],
  ],
  WherrySubscriptionHeldUp: [
    { ...QUEUE, reason: 'failing' },
    [queue('finding', '2x40', 'reason="failing"')],
    [
      queue('finding', '1x40', 'reason="failing"'),
      queue('finding', '2x40', 'reason="no_consumer"'),
      [...queue('finding', '2x40', 'reason="failing"'), ...pushes('0x40')],
    ],
  ],
  WherryBacklogGrowing: [
    QUEUE,
    [
      queue('backlog_messages', '0+100x40'),
      [1, 2].flatMap((shard) => queue('backlog_messages', '0+24x40', `shard="${shard}"`)),
    ],
    [queue('backlog_messages', '9000-10x40'), queue('backlog_messages', '500+10x40')],
  ],
  WherryGroupFallingBehind: [
    { namespace: 'shop', group: 'reports', topic: 'clicks' },
    [[0, 1].flatMap((partition) => lag('0+24x40', partition))],
    [lag('9000-10x40'), lag('500+10x40')],
  ],
  WherryOldMessages: [
    QUEUE,
    [queue('oldest_unacked_age_seconds', '3000+60x40')],
    [queue('oldest_unacked_age_seconds', '0+60x40')],
  ],
  WherryMessagesDropped: [
    { ...QUEUE, reason: 'expired' },
    [dropped('1x35 2x4'), dropped('_x36 1x4')],
    [dropped('5x40'), dropped('0+1x40', 'purged')],
  ],
  WherryPushFailing: [QUEUE, [pushes('0x40'), pushes('0+30x40')], [pushes('0+600x40')]],
};

test.for(rules.map((rule) => [rule.alert, rule]))(
  '%s fires once, with a remedy',
  async ([name, rule]) => {
    const [own, firing, quiet] = CASES[name];
    const labels = { job: 'wherry', ...own, ...rule.labels };
    const summary = rule.annotations.summary.replace(
      /\{\{ \$labels\.(\w+) \}\}/g,
      (_, key) => labels[key],
    );
    const alert = {
      exp_labels: labels,
      exp_annotations: { summary, remedy: rule.annotations.remedy },
    };
    const scenario = (alerts) => (series) => ({
      interval: '1m',
      input_series: series,
      alert_rule_test: [{ eval_time: '40m', alertname: name, exp_alerts: alerts }],
    });
    const file = join(tempDir(), 'test.yaml');
    writeFileSync(
      file,
      JSON.stringify({
        rule_files: [FILE],
        tests: [...firing.map(scenario([alert])), ...quiet.map(scenario([]))],
      }),
    );
    expect(rule.annotations.remedy).toMatch(/\w/);
    expect(await run('promtool', 'test', 'rules', file)).toContain('SUCCESS');
  },
);

test.each(PARTS.helm)("the manual's $code renders", async ({ code }) => {
  const args = code.split(' ').filter((word) => word !== '--reuse-values');
  expect(await run('helm', 'template', ...args.slice(2))).toContain('kind: StatefulSet');
});
