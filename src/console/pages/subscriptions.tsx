import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { NewSubscription } from '../forms/subscription-form.js';
import { LIVE_MS, SLOW_MS, usePoll } from '../hooks/use-poll.js';
import { useLogin } from '../login.js';
import { Card, PageHeader } from '../ui/frames.js';
import { Opens } from '../ui/links.js';
import { PAGE_SIZE, Pager, Search, usePages } from '../ui/paging.js';
import { Loaded } from '../ui/states.js';
import { SubscriptionTable } from './subscription-table.js';

export function SubscriptionsPage({ namespace }: { namespace: string }): VNode {
  const { call } = useLogin();
  const [contains, setContains] = useState('');
  const [largestFirst, setLargestFirst] = useState(false);
  const pages = usePages<string>(`${largestFirst} ${contains}`);
  const request = {
    namespace,
    contains,
    largestFirst,
    pageToken: pages.token,
    pageSize: PAGE_SIZE,
  };
  const list = usePoll([request], largestFirst ? SLOW_MS : LIVE_MS, (signal) =>
    call('AdminService/ListSubscriptions', request, signal),
  );
  const controls = (
    <>
      <Search label="Search subscriptions" onSearch={setContains} />
      <select
        aria-label="Order"
        onChange={(event) => setLargestFirst(event.currentTarget.value === 'backlog')}
      >
        <option value="name">By name</option>
        <option value="backlog">Largest backlogs</option>
      </select>
    </>
  );
  return (
    <>
      <PageHeader title="Subscriptions" above={namespace}>
        <Opens look="primary" icon="plus" dialog={<NewSubscription namespace={namespace} />}>
          New subscription
        </Opens>
      </PageHeader>
      <Card
        title={largestFirst ? `The ${PAGE_SIZE} largest` : 'All subscriptions'}
        actions={controls}
      >
        <Loaded from={list}>
          {({ subscriptions }) => <SubscriptionTable rows={subscriptions} search={contains} />}
        </Loaded>
        <Pager pages={pages} next={list.value?.nextPageToken} />
      </Card>
    </>
  );
}
