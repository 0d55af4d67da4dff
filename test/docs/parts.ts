// The manual's code, in the parts that tests run. coverage.test.ts sees that none is left over.
import { BLOCKS, LINES } from './pages.js';

const isOn = (page?: string) => (each: { path: string }) => !page || each.path === page;
const lines = (pattern: RegExp, page?: string) =>
  LINES.filter(isOn(page)).filter(({ code }) => pattern.test(code));
const blocks = (languages: string, page?: string) =>
  BLOCKS.filter(isOn(page)).filter(({ language }) => languages.split(' ').includes(language));

const WHERRY = /^(npx )?wherry /;
const ALL = /^/;
const local = blocks('js ts').filter(({ code }) => !code.includes('example.com'));
const programs = local.filter(({ code }) => code.startsWith('import '));

export const PARTS = {
  programs,
  /** They go on from the first example of the SDK's page. */
  fragments: local.filter(isOn('docs/sdk.md')).filter((each) => !programs.includes(each)),
  applyFiles: blocks('yaml'),
  pushBody: blocks('json', 'docs/concepts.md'),
  queries: blocks('promql'),

  start: lines(/^npm ci && npm start$/, 'README.md'),
  firstSteps: lines(WHERRY, 'README.md'),
  publishing: lines(WHERRY, 'docs/command.md'),
  streams: lines(WHERRY, 'docs/streams.md'),
  management: lines(WHERRY, 'docs/management.md'),
  emulators: lines(WHERRY, 'docs/amqp10.md'),
  reflection: lines(/^npx buf /, 'docs/sdk.md'),
  requests: lines(/^curl .*localhost/),
  pubsubVariables: lines(/^export /, 'docs/pubsub.md'),
  aws: lines(ALL, 'docs/sqs.md'),
  kcat: lines(ALL, 'docs/kafka.md'),
  rabbitmqadmin: lines(/^rabbitmqadmin /, 'docs/management.md'),
  python: lines(/^(mkdir|python|PYTHONPATH=\S+) /, 'examples/README.md'),
  helm: lines(/^helm /),
  migrating: blocks('sh', 'docs/migrating.md'),

  encryption: lines(ALL, 'docs/encryption.md'),
  disasters: lines(ALL, 'docs/disasters.md'),
  scaling: lines(ALL, 'docs/scaling.md'),
  scalingCode: blocks('ts', 'docs/scaling.md'),
  security: lines(ALL, 'docs/security.md'),
  securityCode: blocks('ts', 'docs/security.md'),
  securedPubsubCode: blocks('js', 'docs/pubsub.md').filter((each) => !programs.includes(each)),

  // These take up to hours, so only their arguments are tried.
  chaos: lines(/^(sudo )?npm run chaos/),
  bench: lines(/^npm run bench /),
  benchVariables: lines(/^export /, 'docs/performance.md'),
};
