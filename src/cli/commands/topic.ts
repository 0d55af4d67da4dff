import type { Command } from 'commander';
import type { ListOptions } from '../../client/types/client.js';
import { formatDuration } from '../../input/values.js';
import { TOPIC_FIELDS } from '../../topology/fields.js';
import { addListOptions } from '../options.js';
import { section, table } from '../output.js';
import { clientAction, type ActionContext } from '../client-action.js';
import {
  addResetFlag,
  addSettingFlags,
  changesFrom,
  settingRows,
  settingsFrom,
} from '../setting-flags.js';
import { BINDING_HEADER, bindingRow } from './binding.js';

export function addTopicCommands(program: Command): void {
  const topic = program.command('topic').description('manage topics, which route messages');
  addSettingFlags(topic.command('create <name>'), TOPIC_FIELDS)
    .description('create a topic; it is no error if the same one exists')
    .action(clientAction(create));
  addListOptions(topic.command('list')).description('list topics').action(clientAction(list));
  topic
    .command('describe <name>')
    .description('show its settings and bindings')
    .action(clientAction(describe));
  addResetFlag(addSettingFlags(topic.command('update <name>'), TOPIC_FIELDS), TOPIC_FIELDS)
    .description('change its settings')
    .action(clientAction(update));
  topic
    .command('delete <name>')
    .description('delete it and its bindings; its subscriptions keep their backlogs')
    .option('--if-unused', 'only if it has no bindings')
    .action(clientAction(remove));
}

async function create(
  { client, options, show }: ActionContext<object>,
  name: string,
): Promise<void> {
  const topic = await client.createTopic(name, settingsFrom(options, TOPIC_FIELDS));
  await show(topic, topic.created ? `Created topic ${name}.` : `Topic ${name} already exists.`);
}

async function list({ client, options, show }: ActionContext<ListOptions>): Promise<void> {
  const topics = await client.listTopics({ prefix: options.prefix, contains: options.contains });
  const rows = topics.map(({ name, settings, createTime }) => [
    name,
    settings.kind ?? 'fanout',
    settings.retentionMs ? formatDuration(settings.retentionMs) : '-',
    createTime.toISOString(),
  ]);
  const header = ['TOPIC', 'KIND', 'RETENTION', 'CREATED'];
  await show(topics, rows.length > 0 ? table(header, rows) : 'No topics.');
}

async function describe({ client, show }: ActionContext<object>, name: string): Promise<void> {
  const topic = await client.getTopic(name);
  const bindings = await client.listBindings({ topic: name });
  await show(
    { ...topic, bindings },
    `Topic ${name} in namespace ${topic.namespace}, created ${topic.createTime.toISOString()}` +
      section('Settings', [], settingRows({ kind: 'fanout', ...topic.settings })) +
      (section('Bindings', BINDING_HEADER, bindings.map(bindingRow)) || '\n\nIt has no bindings.'),
  );
}

async function update(
  { client, options, show }: ActionContext<{ reset?: string[] }>,
  name: string,
): Promise<void> {
  const topic = await client.updateTopic(name, (current) => {
    // The id is that of the schema that it has now.
    if ('schemaName' in options || 'schemaNamespace' in options) delete current.schema?.id;
    return changesFrom(options, TOPIC_FIELDS, current);
  });
  await show(topic, `Updated topic ${name}.`);
}

async function remove(
  { client, options, show }: ActionContext<{ ifUnused?: boolean }>,
  name: string,
): Promise<void> {
  await client.deleteTopic(name, { ifUnused: options.ifUnused });
  await show({ deleted: name }, `Deleted topic ${name}.`);
}
