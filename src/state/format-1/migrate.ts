import type { Migrate } from '#gen/state';
import type { Stamp } from '#gen/api';
import type { State } from '../state.js';

/** It is no update: the resource means what it did. One that has changed meanwhile is left alone. */
export function migrate(state: State, { topic, subscription }: Migrate): void {
  const { catalog } = state;
  const node = topic && catalog.findTopic(topic);
  const queue = subscription && catalog.findSubscription(subscription);
  if (node && isSameVersion(node.settings.stamp!, topic.stamp!)) {
    node.row.topic = topic;
    catalog.saveTopic(node);
  }
  if (queue && isSameVersion(queue.settings.stamp!, subscription.stamp!)) {
    state.touch(queue);
    state.fanOuts.payOut(queue);
    queue.settings = subscription;
    catalog.saveSubscription(queue);
  }
}

function isSameVersion(a: Stamp, b: Stamp): boolean {
  return a.id === b.id && a.version === b.version;
}
