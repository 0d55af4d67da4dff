import { defineConfig } from 'vitest/config';

/** With these, `npm test` would take over five minutes on two cores. Most start many processes. */
const SLOW = [
  'access/{rotation,setup}',
  'broker/{carry,metering}',
  'cli/{cluster,messages,pipe,resources,settings}',
  'client/{failover,package}',
  'docs/examples',
  'examples/examples',
  'groups/cluster',
  'net/{descriptors,fuzz}',
  'replica/{disks,repair}',
  'server/{node,workers}',
  'shards/backup/backup',
  'simulation/{storage-repair,shards/balancer}',
  'state/{carry,replay}',
  'storage/{disasters,encryption,healing}',
  'topology/apply',
].map((name) => `test/${name}.test.ts`);

const project = (name, files) => ({ extends: true, test: { name, ...files } });

// `--mode ci` selects the tests that need root or system packages, and `--mode long` the longest.
export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === 'test'
      ? {
          projects: [
            project('quick', { include: ['test/**/*.test.ts'], exclude: SLOW }),
            project('slow', { include: SLOW }),
          ],
        }
      : { include: [`test/**/*.${mode}.ts`] }),
    setupFiles: ['test/support/watchdog.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: mode === 'test' ? 3 : 2,
    // Node loads the generated code far faster than the test runner would.
    server: { deps: { external: [/\/gen\/[\w-]+\.js$/] } },
    env: {
      // Cloud SDKs would otherwise probe their metadata services.
      METADATA_SERVER_DETECTION: 'none',
      AWS_EC2_METADATA_DISABLED: 'true',
      // A dozen nodes may share two cores here, and a starved leader must not look frozen.
      WHERRY_ELECTION_MS: '1000',
    },
  },
}));
