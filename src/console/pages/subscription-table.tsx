import type { VNode } from 'preact';
import type { Listed } from '../api/types.js';
import { useHistory } from '../hooks/use-history.js';
import { age, count, rate } from '../logic/format.js';
import { backlogs, idOf, recentRate, type Sample } from '../logic/history.js';
import { Sparkline } from '../ui/chart.js';
import { Badge, Table } from '../ui/frames.js';
import { ResourceLink } from '../ui/links.js';
import { NoneFound } from '../ui/states.js';

export function SubscriptionTable({
  rows,
  search,
}: {
  rows: readonly Listed[];
  search?: string;
}): VNode {
  const historyOf = useHistory(rows);
  if (rows.length === 0)
    return (
      <NoneFound kind="subscription" search={search}>
        A subscription is a queue: it holds messages until a consumer acks them.
      </NoneFound>
    );
  return (
    <Table headings={['Name', '#Backlog', 'Trend', '#In', '#Acked', '#Oldest', '#Consumers']}>
      {rows.map((row) => (
        <Row key={idOf(row)} row={row} samples={historyOf(row)} />
      ))}
    </Table>
  );
}

function Row({ row, samples }: { row: Listed; samples: readonly Sample[] }): VNode {
  const { namespace, name } = row.subscription!;
  const { backlogMessages, oldestTime, consumers } = row.stats!;
  return (
    <tr>
      <td>
        <div class="row">
          <ResourceLink page="subscriptions" namespace={namespace} name={name} />
          <Traits {...row} />
        </div>
      </td>
      <td class="number name">{count(backlogMessages)}</td>
      <td>
        <Sparkline points={backlogs(samples)} />
      </td>
      <td class="number">{rate(recentRate(samples, 'published'))}</td>
      <td class="number">{rate(recentRate(samples, 'acked'))}</td>
      <td class="number">{age(oldestTime)}</td>
      <td class="number">{count(consumers)}</td>
    </tr>
  );
}

export function Traits({ subscription, stats }: Listed): VNode {
  const { paused, ordered, push, exclusive } = subscription!;
  return (
    <>
      {paused && <Badge tone="warn">paused</Badge>}
      {stats!.parked > 0 && <Badge tone="bad">{count(stats!.parked)} parked</Badge>}
      {ordered && <Badge>ordered</Badge>}
      {push && <Badge>push</Badge>}
      {exclusive && <Badge>exclusive</Badge>}
    </>
  );
}
