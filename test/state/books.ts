import {
  ANY_STATE,
  BLOCKED,
  DELAYED,
  LEASED,
  only,
  READY,
  WITH_BODY,
} from '../../src/state/backlog/slot.js';

/** What is wrong with a machine's books, checked against its slots. */
export function discrepancies({ state, pins }) {
  const problems = [];
  const references = new Map();
  for (const queue of state.queues.values()) {
    const { backlog } = queue;
    const slots = backlog.find(ANY_STATE, 0, Infinity);
    const lastOfKey = new Map();
    for (let each = 1; each <= 8; each++) {
      if (slots.filter((slot) => slot.state === each).length !== backlog.count(only(each)))
        problems.push(`count of state ${each}`);
    }
    for (const slot of slots) {
      if (slot.isIn(WITH_BODY)) references.set(slot.entry, (references.get(slot.entry) ?? 0) + 1);
      const before = slot.key === '' ? undefined : lastOfKey.get(slot.key);
      if (slot.previous !== (before ? slot.position - before.position : 0))
        problems.push('key chain');
      if (
        queue.isSubscription &&
        (before ? slot.state === READY || slot.state === DELAYED : slot.state === BLOCKED)
      )
        problems.push('key head');
      if (slot.attempts < 0) problems.push('attempts');
      lastOfKey.set(slot.key, slot);
    }
    for (const consumer of queue.consumers.values()) {
      const { id, messages } = consumer;
      const pool = state.pools.of(consumer);
      if (
        pool &&
        pool.held !== [...pool.members.keys()].reduce((sum, each) => sum + each.messages, 0)
      )
        problems.push('pool');
      if (slots.filter((slot) => slot.state === LEASED && slot.holder === id).length !== messages)
        problems.push('credit');
    }
  }
  for (const { lanes, fanOuts } of state.waitlist.tenants.values()) {
    const commands = [...lanes].flatMap((lane) => lane.commands.map(({ row }) => row));
    for (const { entry, count = 1 } of [
      ...commands,
      ...[...fanOuts.values()].flatMap(({ copies }) => copies),
    ])
      references.set(entry, (references.get(entry) ?? 0) + count);
  }
  if (
    references.size !== pins.size ||
    [...pins].some(([entry, count]) => references.get(entry) !== count)
  )
    problems.push('pins');
  return problems;
}
