import { type Command, Option } from 'commander';
import { boolean, duration, hostAndPort, listOf } from '../input/values.js';
import { loadSettings } from '../server/load-settings.js';
import { DEFAULT_PORTS } from '../net/ports.js';
import { type Settings, variableOf } from '../server/settings.js';
import { option } from './options.js';

const DEFAULT_ADDRESS = `localhost:${DEFAULT_PORTS.grpc}`;

export interface GlobalOptions {
  readonly address: string[];
  readonly namespace?: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly tls?: boolean;
  readonly caFile?: string;
  readonly clientCert?: string;
  readonly clientKey?: string;
  readonly serverName?: string;
  readonly timeout?: number;
  readonly json?: boolean;
}

export function addConnectionOptions(program: Command): void {
  const options = [
    option('-a, --address <host:port,...>', 'nodes to connect to', listOf(hostAndPort)).default(
      [DEFAULT_ADDRESS],
      DEFAULT_ADDRESS,
    ),
    new Option('-n, --namespace <name>', "the namespace to work in (default: the user's own)"),
    new Option('--token <token>', 'a bearer token'),
    new Option('--token-file <file>', 'a file that holds one; of two, the last is used'),
    new Option('--tls', 'connect with TLS; each of the next four implies it'),
    new Option('--ca-file <file>', 'the authority to trust, in PEM'),
    new Option('--client-cert <file>', 'a certificate to present, in PEM'),
    new Option('--client-key <file>', 'its key, in PEM'),
    new Option('--server-name <name>', "the name to expect in a node's certificate"),
    option('--timeout <duration>', 'how long a request goes on trying (default: 30s)', duration),
  ];
  for (const each of options) program.addOption(each.env(variableOf(each.name())));
  program.option('--json', 'print JSON, for scripts');
  // Commander takes any value of the variable, "false" too, for true.
  program.on('optionEnv:tls', () => {
    program.setOptionValueWithSource('tls', boolean(process.env.WHERRY_TLS || 'false'), 'env');
  });
}

/** For a command that is no client: a connection option would be silently ignored. */
export function refuseConnectionOptions(program: Command, command: Command): void {
  for (const each of program.options) {
    if (each.envVar && program.getOptionValueSource(each.attributeName()) === 'cli') {
      command.error(`error: unknown option '${each.long}'`);
    }
  }
}

/** A node's settings, from the command's flags, the environment and the config file. */
export function nodeSettings(program: Command, command: Command): Promise<Settings> {
  const otherVariables = program.options.flatMap(({ envVar }) => envVar ?? []);
  return loadSettings({ flags: command.opts(), env: process.env, otherVariables });
}
