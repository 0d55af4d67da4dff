import type { Command } from 'commander';
import type { Client, TlsOptions } from '../client/types/client.js';
import { hasCode, WherryError } from '../model/errors.js';
import { readTextFile, readTokens } from '../input/text-file.js';
import { certificatesIn } from '../net/tls/certificates.js';
import type { GlobalOptions } from './global-options.js';
import { note, printResult } from './output.js';

const CLOSE_MS = 5000;

export interface ActionContext<Options = object> {
  readonly client: Client;
  readonly options: Options & GlobalOptions;
  /** Prints the result as JSON for a script, or as the text for a person. */
  readonly show: (result: unknown, text: string) => Promise<void>;
}

/** Makes a commander action that runs with a connection, and closes it afterwards. */
export function clientAction<Options = object, Args extends unknown[] = [string]>(
  run: (context: ActionContext<Options>, ...args: Args) => Promise<void>,
  { discover = true } = {},
): (this: Command) => Promise<void> {
  return async function action() {
    const options = this.optsWithGlobals<Options & GlobalOptions>();
    const client = await connectWith(options, discover);
    const show = printResult.bind(undefined, options);
    try {
      await run({ client, options, show }, ...(this.processedArgs as Args));
    } finally {
      await client.close({ timeoutMs: CLOSE_MS });
    }
  };
}

async function connectWith(options: GlobalOptions, discover: boolean): Promise<Client> {
  const { connect } = await import('../client/index.js');
  try {
    return await connect(options.address, {
      namespace: options.namespace || undefined,
      token: await tokenOf(options),
      tls: await tlsOf(options),
      timeoutMs: options.timeout,
      connectTimeoutMs: options.timeout,
      discover,
      onError: (error) => note(`wherry: ${error.message}`),
    });
  } catch (error) {
    if (!hasCode(error, 'UNAVAILABLE')) throw error;
    const advice = 'Name the nodes with --address, or start some with "wherry cluster up".';
    throw new WherryError('UNAVAILABLE', `${error.message}\n${advice}`);
  }
}

async function tokenOf({ token, tokenFile }: GlobalOptions): Promise<string | undefined> {
  if (token && tokenFile)
    throw new WherryError(
      'INVALID',
      'Give --token or --token-file, not both. Each may be a WHERRY_ variable.',
    );
  return tokenFile ? (await readTokens(tokenFile)).at(-1) : token || undefined;
}

async function tlsOf(options: GlobalOptions): Promise<TlsOptions | boolean> {
  const files = [options.caFile, options.clientCert, options.clientKey];
  const serverName = options.serverName || undefined;
  if (!files.some(Boolean) && !serverName) return options.tls ?? false;
  const [ca, cert, key] = await Promise.all(
    files.map(async (file) => (file ? readTextFile(file) : undefined)),
  );
  // TLS would take any other file for an empty list of authorities, and blame the node.
  if (ca !== undefined) certificatesIn(ca, options.caFile!);
  return { ca, cert, key, serverName };
}
