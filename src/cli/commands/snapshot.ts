import type { Command } from 'commander';
import type { ListOptions } from '../../client/types/client.js';
import { duration } from '../../input/values.js';
import { addListOptions, option } from '../options.js';
import { table } from '../output.js';
import { clientAction, type ActionContext } from '../client-action.js';

const LIFETIME = '--lifetime <duration>';
const LIFETIME_HELP = 'it is deleted when its oldest message is this old (default: 7d)';

export function addSnapshotCommands(program: Command): void {
  const snapshot = program
    .command('snapshot')
    .description('manage snapshots of ack state, which a subscription can seek to');
  snapshot
    .command('create <name>')
    .description(
      'keep what a subscription has not acked, and all that its topics carry from now on',
    )
    .requiredOption('--subscription <name>', 'the subscription to take it from')
    .addOption(option(LIFETIME, LIFETIME_HELP, duration))
    .action(clientAction(create));
  addListOptions(snapshot.command('list')).description('list snapshots').action(clientAction(list));
  snapshot
    .command('update <name>')
    .description('change its lifetime')
    .addOption(option(LIFETIME, LIFETIME_HELP, duration).makeOptionMandatory())
    .action(clientAction(update));
  snapshot.command('delete <name>').description('delete it').action(clientAction(remove));
}

async function create(
  { client, options, show }: ActionContext<{ subscription: string; lifetime?: number }>,
  name: string,
): Promise<void> {
  const { subscription, lifetime: lifetimeMs } = options;
  const info = await client.createSnapshot(name, { subscription, lifetimeMs });
  await show(info, info.created ? `Created snapshot ${name}.` : `Snapshot ${name} already exists.`);
}

async function list({ client, options, show }: ActionContext<ListOptions>): Promise<void> {
  const { prefix, contains } = options;
  const snapshots = await client.listSnapshots({ prefix, contains });
  const rows = snapshots.map(({ name, subscription, createTime, expireTime }) => [
    name,
    subscription,
    createTime.toISOString(),
    expireTime.toISOString(),
  ]);
  const header = ['SNAPSHOT', 'SUBSCRIPTION', 'CREATED', 'EXPIRES'];
  await show(snapshots, rows.length > 0 ? table(header, rows) : 'No snapshots.');
}

async function update(
  { client, options, show }: ActionContext<{ lifetime: number }>,
  name: string,
): Promise<void> {
  const info = await client.updateSnapshot(name, { lifetimeMs: options.lifetime });
  await show(info, `Snapshot ${name} now expires at ${info.expireTime.toISOString()}.`);
}

async function remove({ client, show }: ActionContext<object>, name: string): Promise<void> {
  await client.deleteSnapshot(name);
  await show({ deleted: name }, `Deleted snapshot ${name}.`);
}
