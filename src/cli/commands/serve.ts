import { type Command, Option } from 'commander';
import { checkExposure } from '../../server/exposure.js';
import { CONFIG_VARIABLE } from '../../server/load-settings.js';
import { declaredSettings, flagOf, type Settings } from '../../server/settings.js';
import { storedWorkers } from '../../server/workers/layout.js';
import { nodeSettings, refuseConnectionOptions } from '../global-options.js';
import { note } from '../output.js';
import { RUNTIME_FLAGS } from '../runtime-flags.js';
import { interruption, whenAborted } from '../signals.js';

const MORE_HELP = `
Each setting is also a variable and a key of the config file: --data-dir is WHERRY_DATA_DIR and
data-dir. A flag beats a variable, which beats the file.`;

export function addServeCommand(program: Command): void {
  const serve = program
    .command('serve')
    .description('run a node')
    .configureHelp({ showGlobalOptions: false })
    .addHelpText('after', MORE_HELP)
    .option('--config <file>', `a YAML file of these settings (env: ${CONFIG_VARIABLE})`);
  for (const [key, { value, help, advanced, default: fallback }] of declaredSettings()) {
    const flag = new Option(
      `${flagOf(key)} ${value ? `<${value}>` : '[true|false]'}`,
      fallback ? `${help} (default: ${fallback})` : help,
    );
    serve.addOption(advanced ? flag.helpGroup('Advanced:') : flag);
  }
  serve.action(async () => {
    refuseConnectionOptions(program, serve);
    await runNode(await nodeSettings(program, serve));
  });
}

async function runNode(settings: Settings): Promise<void> {
  // A node that was started with an IPC channel, as by `wherry cluster up`, ends with its parent.
  if (process.send && !process.connected) return;
  process.once('disconnect', () => process.exit(1));
  checkExposure(settings);
  const signal = interruption();
  const surplus = storedWorkers(settings.dataDir).filter((worker) => worker > settings.workers);
  if (surplus.length > 0)
    await (await import('../../server/workers/surplus.js')).dropWorkers(settings, surplus);
  const { createLogger } = await import('../../server/logger.js');
  const logger = await createLogger(settings);
  const flags = RUNTIME_FLAGS.filter((flag) => !hasRuntimeFlag(flag));
  if (flags.length > 0)
    logger.warn(
      { flags },
      'the node will use more memory, or warm up more slowly: run it as "wherry", or give Node these flags',
    );
  const onFatal = (err: Error): never => {
    logger.fatal({ err }, 'the node cannot go on');
    note(`wherry: ${err.message}`);
    process.exit(1);
  };
  process.on('uncaughtException', onFatal);

  const node =
    settings.workers > 1
      ? await (await import('../../server/workers/supervisor.js')).startWorkers(settings, logger)
      : await (await import('../../server/node.js')).startNode(settings, { logger, onFatal });
  process.send?.(process.pid);
  await whenAborted(signal);
  logger.info('stopping');
  await node.stop();
  logger.info('stopped');
}

/** With any value. */
function hasRuntimeFlag(flag: string): boolean {
  return process.execArgv.some((given) => given.split('=')[0] === flag.split('=')[0]);
}
