import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { readTokens } from '../src/input/text-file.js';
import type { NodeSettings } from './local-node.js';

/** What a secured cluster was started with. */
export interface ClusterSecrets {
  /** As `wherry secure` makes it. Nodes follow changes to its files. */
  readonly dir: string;
  readonly caFile: string;
  readonly adminTokenFile: string;
  readonly ca: string;
  readonly adminToken: string;
  readonly metricsToken: string;
}

/** Gives one node its certificate, and the cluster an authority and tokens if it has none. */
export async function secureNode(
  dir: string,
  name: string,
  host: string,
): Promise<{ secrets: ClusterSecrets; settings: NodeSettings }> {
  const { writeSecretSet } = await import('../src/net/tls/secret-set.js');
  await writeSecretSet(dir, [{ name, hosts: [host] }]);
  const [caFile, adminTokenFile, metricsTokenFile] = [
    join(dir, 'ca.crt'),
    join(dir, 'admin.token'),
    join(dir, 'metrics.token'),
  ];
  return {
    secrets: {
      dir,
      caFile,
      adminTokenFile,
      ca: await readFile(caFile, 'utf8'),
      adminToken: (await readTokens(adminTokenFile)).at(-1)!,
      metricsToken: (await readTokens(metricsTokenFile)).at(-1)!,
    },
    settings: {
      tlsCert: join(dir, `${name}.crt`),
      tlsKey: join(dir, `${name}.key`),
      tlsCa: caFile,
      adminTokenFile,
      metricsTokenFile,
    },
  };
}
