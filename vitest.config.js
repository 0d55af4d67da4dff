import { defineConfig } from 'vitest/config';

// `--mode ci` selects the tests that need root or system packages, and `--mode long` the slow ones.
export default defineConfig(({ mode }) => ({
  test: {
    include: [`test/**/*.${mode}.ts`],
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
