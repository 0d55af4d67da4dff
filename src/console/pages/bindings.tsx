import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Binding } from '../api/types.js';
import { NewBinding, RemoveBinding } from '../forms/binding-form.js';
import { describeFilter } from '../logic/filter.js';
import { Card, Table } from '../ui/frames.js';
import { Opens, ResourceLink } from '../ui/links.js';
import { PAGE_SIZE, Search, usePageOf } from '../ui/paging.js';
import { Empty } from '../ui/states.js';

/** `start` is what a new binding starts with. */
export function Bindings({
  bindings,
  start,
}: {
  bindings: readonly Binding[];
  start: Partial<Binding>;
}): VNode {
  const [search, setSearch] = useState('');
  const found = bindings.filter(({ topic, subscription, targetTopic, key }) =>
    [topic, subscription, targetTopic, key].some((text) =>
      text.toLowerCase().includes(search.toLowerCase()),
    ),
  );
  const [shown, pager] = usePageOf(found, search);
  const controls = (
    <>
      {(bindings.length > PAGE_SIZE || search !== '') && (
        <Search label="Search bindings" onSearch={setSearch} />
      )}
      <Opens icon="plus" dialog={<NewBinding start={start} />}>
        Add binding
      </Opens>
    </>
  );
  return (
    <Card title="Bindings" actions={controls}>
      {found.length === 0 ? (
        <Empty icon="topics" title={search ? 'No match' : 'No bindings'}>
          A binding leads a topic's messages to a subscription or to another topic.
        </Empty>
      ) : (
        <Table headings={['From topic', 'To', 'Key', 'Filter', '#']}>
          {shown.map((binding) => (
            <Row key={JSON.stringify(binding)} binding={binding} from={start.namespace} />
          ))}
        </Table>
      )}
      {pager}
    </Card>
  );
}

function Row({ binding, from }: { binding: Binding; from?: string }): VNode {
  const { namespace, topic, targetNamespace, subscription, targetTopic, key, filter } = binding;
  return (
    <tr>
      <td>
        <ResourceLink page="topics" namespace={namespace} name={topic} from={from} />
      </td>
      <td>
        <ResourceLink
          page={subscription ? 'subscriptions' : 'topics'}
          namespace={targetNamespace}
          name={subscription || targetTopic}
          from={from}
        />
        {targetTopic && <span class="muted"> (topic)</span>}
      </td>
      <td>
        <code>{key || '–'}</code>
      </td>
      <td>
        <code>{filter ? describeFilter(filter) : '–'}</code>
      </td>
      <td class="number">
        <Opens look="small danger" dialog={<RemoveBinding binding={binding} />}>
          Remove
        </Opens>
      </td>
    </tr>
  );
}
