import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Namespace } from '../api/types.js';
import { NewNamespace, QuotaForm } from '../forms/namespace-form.js';
import type { Polled } from '../hooks/use-poll.js';
import { bytes } from '../logic/format.js';
import { hrefOf } from '../logic/route.js';
import { Badge, Card, PageHeader, Table } from '../ui/frames.js';
import { Opens } from '../ui/links.js';
import { Search, usePageOf } from '../ui/paging.js';
import { Empty, Loaded } from '../ui/states.js';

export function NamespacesPage({ namespaces }: { namespaces: Polled<Namespace[]> }): VNode {
  const [search, setSearch] = useState('');
  const found =
    namespaces.value?.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase())) ?? [];
  const [shown, pager] = usePageOf(found, search);
  return (
    <>
      <PageHeader title="Namespaces" above="Cluster">
        <Opens look="primary" icon="plus" dialog={<NewNamespace />}>
          New namespace
        </Opens>
      </PageHeader>
      <Card
        title="All namespaces"
        actions={<Search label="Search namespaces" onSearch={setSearch} />}
      >
        <Loaded from={namespaces}>
          {() =>
            found.length === 0 ? (
              <Empty icon="namespaces" title={search ? 'No match' : 'No namespaces yet'}>
                A namespace appears when something is created in it.
              </Empty>
            ) : (
              <Table headings={['Name', '#Stored', '#Quota', '#']}>
                {shown.map((each) => (
                  <Row key={each.name} namespace={each} />
                ))}
              </Table>
            )
          }
        </Loaded>
        {pager}
      </Card>
    </>
  );
}

function Row({ namespace }: { namespace: Namespace }): VNode {
  const { name, usedBytes, maxBytes } = namespace;
  return (
    <tr>
      <td>
        <div class="row">
          <a class="name" href={hrefOf({ page: 'subscriptions', namespace: name })}>
            {name}
          </a>
          {maxBytes > 0 && usedBytes >= maxBytes && <Badge tone="bad">full</Badge>}
        </div>
      </td>
      <td class="number">{bytes(usedBytes)}</td>
      <td class="number">{maxBytes === 0 ? 'none' : bytes(maxBytes)}</td>
      <td class="number">
        <Opens look="small" dialog={<QuotaForm namespace={namespace} />}>
          Set quota
        </Opens>
      </td>
    </tr>
  );
}
