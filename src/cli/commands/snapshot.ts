import type { Command } from 'commander';
import type { ListOptions } from '../../client/types/client.js';
import { duration } from '../../input/values.js';
import { addListOptions, option } from '../options.js';
import { creation, listing } from '../output.js';
import { clientAction } from '../client-action.js';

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
    .action(create);
  addListOptions(snapshot.command('list')).description('list snapshots').action(list);
  snapshot
    .command('update <name>')
    .description('change its lifetime')
    .addOption(option(LIFETIME, LIFETIME_HELP, duration).makeOptionMandatory())
    .action(update);
  snapshot.command('delete <name>').description('delete it').action(remove);
}

const create = clientAction<{ subscription: string; lifetime?: number }>(
  async ({ client, options, show }, name) => {
    const { subscription, lifetime: lifetimeMs } = options;
    const info = await client.createSnapshot(name, { subscription, lifetimeMs });
    await show(info, creation('snapshot', name, info.created));
  },
);

const list = clientAction<ListOptions>(async ({ client, options, show }) => {
  const { prefix, contains } = options;
  const snapshots = await client.listSnapshots({ prefix, contains });
  const rows = snapshots.map(({ name, subscription, createTime, expireTime }) => [
    name,
    subscription,
    createTime.toISOString(),
    expireTime.toISOString(),
  ]);
  await show(
    snapshots,
    listing('snapshots', ['SNAPSHOT', 'SUBSCRIPTION', 'CREATED', 'EXPIRES'], rows),
  );
});

const update = clientAction<{ lifetime: number }>(async ({ client, options, show }, name) => {
  const info = await client.updateSnapshot(name, { lifetimeMs: options.lifetime });
  await show(info, `Snapshot ${name} now expires at ${info.expireTime.toISOString()}.`);
});

const remove = clientAction(async ({ client, show }, name) => {
  await client.deleteSnapshot(name);
  await show({ deleted: name }, `Deleted snapshot ${name}.`);
});
