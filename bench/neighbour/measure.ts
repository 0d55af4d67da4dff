import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { sleep } from '../../cluster/harness/wait.js';
import type { LocalCluster } from '../../cluster/index.js';
import { connect, type ConnectOptions } from '../../src/client/index.js';
import type { Measure } from '../case.js';
import { peakResidentMiB } from '../meter.js';
import type { RunningWherry } from '../systems/wherry.js';
import { type Abuse, Scene } from './scene.js';
import type { TenantPlan, TenantReport } from './tenant.js';

const SAMPLE_MS = 250;
/** The cluster is watched for this much longer than the abuse, since its work can come later. */
const AFTERMATH_SHARE = 0.2;
const ERRORS_SHOWN = 3;

/** A namespace of that name and, on a secured cluster, a user with rights to no other. */
async function optionsFor(cluster: LocalCluster, name: string): Promise<ConnectOptions> {
  if (!cluster.secrets) return { namespace: name };
  const admin = await connect(cluster.addresses, cluster.clientOptions);
  const permissions = [{ namespace: name, rights: ['publish', 'consume', 'manage'] as const }];
  await admin.users.set(name, { homeNamespace: name, permissions });
  const { secret } = await admin.users.addCredential(name);
  await admin.close();
  return { ...cluster.clientOptions, namespace: name, token: secret };
}

/** Runs an abuse beside a tenant that publishes and consumes 1,000 messages a second. */
export function beside(abuse: Abuse, { expectsRefusals = false } = {}): Measure<RunningWherry> {
  return async (trial) => {
    const { local, members } = trial.cluster;
    const neighbour = await optionsFor(local, 'neighbour');
    if (abuse.prepare) {
      const client = await connect(local.addresses, neighbour);
      await abuse.prepare(client, (count) => trial.scaled(count));
      await client.close();
    }
    const workerData: TenantPlan = {
      addresses: members.map(({ address }) => address),
      options: await optionsFor(local, 'tenant'),
      expectsRefusals,
    };
    const tenant = new Worker(new URL('tenant.js', import.meta.url), { workerData });
    await once(tenant, 'message');
    const term = await trial.cluster.term();
    const peaks = members.map(() => 0);
    // A node that exits takes its figure with it.
    const sample = (): void =>
      members.forEach(({ pid }, at) => {
        if (existsSync(`/proc/${pid}`)) peaks[at] = peakResidentMiB([pid!]) || peaks[at]!;
      });
    const sampler = setInterval(sample, SAMPLE_MS);

    const scene = new Scene(trial, neighbour);
    let failure: { error: unknown } | undefined;
    let hasEnded = false;
    void abuse(scene)
      .catch((error: unknown) => (failure = { error }))
      .then(() => (hasEnded = true));
    await sleep(1000 * trial.seconds * (1 + AFTERMATH_SHARE));
    tenant.postMessage('end');
    const [report] = (await once(tenant, 'message')) as [TenantReport];
    const elections = Math.max(0, (await trial.cluster.term()) - term);
    clearInterval(sampler);
    sample();

    const errors = [...report.errors, ...scene.errors];
    const exits = members.filter(({ running }) => !running).length;
    for (const error of [...new Set(errors)].slice(0, ERRORS_SHOWN))
      console.error(`The tenant saw: ${error}`);
    // Where the tenant suffered too, the figures tell more than the neighbour's error.
    if (failure && errors.length + exits === 0) throw failure.error;
    if (!hasEnded) console.error('The neighbour was still waiting for answers at the end.');
    return {
      rate: report.rate,
      errors: errors.length,
      slowest: report.slowestMs,
      elections,
      exits,
      peakResident: Math.max(...peaks),
      peakOfLeader: peaks[0],
      peakOfFollower: peaks[1],
      peakOfOtherFollower: peaks[2],
      served: scene.served,
      turnedAway: scene.turnedAway,
    };
  };
}
