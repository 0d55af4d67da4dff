import type { VNode } from 'preact';
import type { Topic } from '../api/types.js';
import { changesOf, type FieldGroup } from '../logic/fields.js';
import { TIME_UNITS } from '../logic/format.js';
import { hrefOf } from '../logic/route.js';
import { useLogin } from '../login.js';
import { Dialog } from '../ui/dialog.js';
import { Fields } from '../ui/fields.js';

export const TOPIC_FIELDS: readonly FieldGroup[] = [
  {
    title: 'Settings',
    fields: [
      { path: 'name', label: 'Name', kind: 'text', required: true, fixed: true },
      {
        path: 'kind',
        label: 'Kind',
        kind: 'choice',
        fixed: true,
        choices: [
          'TOPIC_KIND_FANOUT',
          'TOPIC_KIND_DIRECT',
          'TOPIC_KIND_PATTERN',
          'TOPIC_KIND_HEADERS',
        ],
        hint: 'Direct and pattern topics route by key.',
      },
      {
        path: 'retentionMs',
        label: 'Retention',
        kind: 'number',
        units: TIME_UNITS,
        empty: 'none',
        hint: 'Keeps messages for replay.',
      },
      {
        path: 'deduplicationWindowMs',
        label: 'Deduplication window',
        kind: 'number',
        units: TIME_UNITS,
        empty: 'default',
      },
      {
        path: 'alternateTopic',
        label: 'Alternate topic',
        kind: 'text',
        empty: 'none',
        hint: 'Gets what no binding matches.',
      },
      { path: 'internal', label: 'Fed by other topics only', kind: 'check' },
    ],
  },
];

export function NewTopic({ namespace }: { namespace: string }): VNode {
  const { call } = useLogin();
  async function create(form: FormData): Promise<string> {
    const { topic, created } = await call('AdminService/CreateTopic', {
      topic: { ...changesOf(TOPIC_FIELDS, form, {}), namespace },
      keepExisting: true,
    });
    const { name } = topic!;
    if (!created) throw new Error(`There is a topic "${name}" already.`);
    location.hash = hrefOf({ page: 'topics', namespace, name });
    return `Created ${name}.`;
  }
  return (
    <Dialog title="New topic" verb="Create" action={create}>
      <Fields groups={TOPIC_FIELDS} current={{}} />
    </Dialog>
  );
}

export function EditTopic({ topic }: { topic: Topic }): VNode {
  const { call } = useLogin();
  const { namespace, name } = topic;
  async function save(form: FormData): Promise<string> {
    const changes = changesOf(TOPIC_FIELDS, form, topic);
    const fields = Object.keys(changes);
    if (fields.length === 0) return 'Nothing was changed.';
    await call('AdminService/UpdateTopic', { topic: { ...changes, namespace, name }, fields });
    return `Saved ${name}.`;
  }
  return (
    <Dialog title={`Edit ${name}`} verb="Save" action={save}>
      <Fields groups={TOPIC_FIELDS} current={topic} />
    </Dialog>
  );
}
