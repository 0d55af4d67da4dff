import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { COMMAND_PATH } from '../../cluster/index.js';
import { numbers, publishAll, queue, statsOf, take, texts, waiting } from '../client/support.js';
import { useNamespaces } from './support.js';

const fresh = await useNamespaces();

async function withBacklog(count: number, settings = {}, options = {}) {
  const context = fresh();
  await publishAll(await queue(context.client, settings), numbers(count), options);
  /** Through a shell, which makes true pipes where Node would make sockets. */
  const shell = async (line: string) => {
    const script = `wherry() { "$0" "${COMMAND_PATH}" "$@"; }; ${line}`;
    const child = spawn('sh', ['-c', script, process.execPath], {
      env: { ...process.env, ...context.env },
      stdio: ['ignore', 'pipe', 'ignore'],
      detached: true,
    });
    onTestFinished(() => {
      if (child.exitCode === null) process.kill(-child.pid!, 'SIGKILL');
    });
    const [output] = await Promise.all([text(child.stdout), once(child, 'close')]);
    return output.split('\n').slice(0, -1);
  };
  return { ...context, shell };
}

test.each([
  ['wherry tail s | head -1', 1, 1],
  ['wherry pull s | head -1', 1, 1],
  ['wherry pull s --all | head -100', 100, 73],
  ['wherry tail s | (sleep 2; head -1)', 1, 1],
  ['wherry pull s | sleep 3', 0, 0],
])('"%s" acks nothing unread, and hands the rest back', async (line, printed, acked) => {
  const { client, shell } = await withBacklog(1000);
  expect(await shell(line)).toHaveLength(printed);
  expect(await statsOf(client)).toMatchObject({ leased: 0, ready: 1000 - acked });
  expect(await take(client)).toMatchObject([{ data: Buffer.from(`${acked}`), attempt: 1 }]);
});

test('a reader that stays gets everything once, in order', async () => {
  const settings = { ordered: true, ackDeadlineMs: 1 };
  const { client, shell } = await withBacklog(3000, settings, { orderingKey: 'k' });
  expect(await shell('wherry pull s --all --wait 0 | cat')).toEqual(numbers(3000));
  expect((await statsOf(client)).backlogMessages).toBe(0);
});

test('a signal hands back what a stalled reader has not taken', async () => {
  const { client, start } = await withBacklog(0);
  await client.publish('t', Buffer.alloc(4 << 20, 'x'));
  const { child } = start('pull s');
  await once(child.stdout, 'data');
  child.stdout.pause();
  child.kill('SIGTERM');
  expect(await once(child, 'exit')).toEqual([143, null]);
  child.stdout.resume();
  expect(texts(await take(client))[0]).toHaveLength(4 << 20);
});

test('tail on an ordered subscription acks nothing unread either', async () => {
  const { client, shell } = await withBacklog(0, { ordered: true });
  await Promise.all(
    numbers(300).map((body, at) => client.publish('t', body, { orderingKey: `${at % 3}` })),
  );
  const printed = await shell('wherry tail s | head -200');
  const left = await waiting(client);
  expect(new Set([...printed, ...left]).size).toBe(300);
  expect(left.length).toBeLessThanOrEqual(103);
});
