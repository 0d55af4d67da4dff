import { connect } from '../../src/client/index.js';

const DAY_MS = 86_400_000;

/** 1 KiB that tell the message's number. */
export const bodyOf = (number) => `${number}.`.repeat(1024).slice(0, 1024);

/** Publishes messages `from` to `to`, of which one in `period` waits for a day. Gives the bodies of those that were stored. */
export async function publishSparse(client, from, to, period) {
  const numbers = Array.from({ length: to - from }, (_, at) => from + at);
  const outcomes = await Promise.allSettled(
    numbers.map((number) =>
      client.publish('sparse', bodyOf(number), number % period === 0 ? { delayMs: DAY_MS } : {}),
    ),
  );
  const failures = outcomes.filter(({ reason }) => reason && reason.code !== 'REFUSED');
  if (failures.length > 0) throw failures[0].reason;
  return {
    refused: outcomes.some(({ reason }) => reason),
    survivors: numbers
      .filter((number, at) => number % period === 0 && !outcomes[at].reason)
      .map(bodyOf),
  };
}

/** From that node's own disk. */
export async function bodiesOn(node, subscription) {
  const client = await connect(node.address, { discover: false });
  const bodies = [];
  for (let from = 0; ;) {
    const page = await client.peek(subscription, { maxMessages: 500, from });
    if (page.length === 0) break;
    bodies.push(...page.map(({ data }) => data.toString()));
    from = page.at(-1).position + 1;
  }
  await client.close();
  return bodies;
}
