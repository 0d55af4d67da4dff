import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { message, ref } from '../state/harness.js';
import { memoryBroker, textsOf } from './memory-broker.js';

async function withPolls(count, settings = {}) {
  const { broker, replica, connect, subscribe } = await memoryBroker();
  await subscribe('s', settings);
  const clients = await Promise.all(Array.from({ length: count }, () => connect()));
  const polls = clients.map((each) => each.pull(ref('s'), { maxMessages: 2, waitMs: 20_000 }));
  await nextTurn();
  const submit = vi.spyOn(replica, 'submit');
  const send = (...messages) =>
    broker.publish({ to: 'subscription', destination: ref('s'), messages });
  return { replica, polls, submit, send };
}

test('as many polls as a publish can serve follow it into the log before it is applied', async () => {
  const { polls, submit, send } = await withPolls(3);
  const applied = nextTurn().then(() => submit.mock.calls.length);
  await Promise.all([send(message('a')), send(message('b'), message('c'))]);
  expect(await applied).toBe(4);
  expect((await Promise.all(polls.slice(0, 2))).map(textsOf)).toEqual([['a', 'b'], ['c']]);
  await send(message('d'));
  expect(textsOf(await polls[2])).toEqual(['d']);
  expect(submit).toHaveBeenCalledTimes(6);
});

test('a poll that follows a publish in vain waits on', async () => {
  const { polls, submit, send } = await withPolls(1, { maxMessageBytes: 4 });
  await send(message('too long')).catch(() => {});
  await nextTurn();
  await nextTurn();
  expect(submit).toHaveBeenCalledTimes(2);
  await send(message('a'));
  expect(textsOf(await polls[0])).toEqual(['a']);
});

test('a poll does not follow a publish while its node has no leader', async () => {
  const { replica, polls, submit, send } = await withPolls(1);
  replica.problem = 'no leader is known';
  const applied = nextTurn().then(() => submit.mock.calls.length);
  await send(message('a'));
  expect(await applied).toBe(1);
  expect(textsOf(await polls[0])).toEqual(['a']);
});
