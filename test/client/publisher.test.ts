// The publisher against a stand-in link, which lets a test choose when and how a node answers.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { PublishStreamRequest, PublishStreamResponse } from '#gen/api';
import { Publisher } from '../../src/client/publish/publisher.js';
import type { StreamListener } from '../../src/client/transport/stream.js';
import { WherryError } from '../../src/model/errors.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const ROUTE = { namespace: '', unroutableIfMissing: false };

function standIn() {
  /** As they were written, uncopied. */
  const frames: Buffer[][] = [];
  let listener: StreamListener;
  const link = {
    stream(_path: string, given: StreamListener) {
      listener = given;
      return { write: (...pieces: Buffer[]) => frames.push(pieces), cancel() {} };
    },
  };
  const publisher = new Publisher(
    { current: link, drop() {}, listeners: new Set() } as never,
    { isSharded: false } as never,
    { timeoutMs: 30_000, maxBufferedBytes: 2 ** 28 },
  );
  const turn = async (ms = 0) => {
    await vi.advanceTimersByTimeAsync(ms);
    await new Promise((resolve) => process.nextTick(resolve));
  };
  return {
    publisher,
    turn,
    batches: () =>
      frames
        .flatMap((pieces) => PublishStreamRequest.decode(Buffer.concat(pieces)).batches)
        .map(({ publish }) => publish!.messages.map(({ data }) => String(data)).join('')),
    async publish(body: string, options?: object) {
      publisher.publish(ROUTE, 'topic', body, options).catch(() => {});
      await turn();
    },
    async answer(crowded: boolean) {
      const outcomes = [{ results: { publishes: [{}] } }];
      const response = PublishStreamResponse.fromObject({ outcomes, crowded });
      listener.onFrame(Buffer.from(PublishStreamResponse.encode(response).finish()));
      await turn();
    },
    cut: () => listener.onEnd(new WherryError('UNKNOWN', 'The connection broke.')),
  };
}

async function afterAnswer(crowded: boolean) {
  const node = standIn();
  await node.publish('a');
  await node.answer(crowded);
  for (const body of 'bcd') await node.publish(body);
  return node;
}

test('a node that is not crowded gets each message at once', async () => {
  expect((await afterAnswer(false)).batches()).toEqual(['a', 'b', 'c', 'd']);
});

type Node = ReturnType<typeof standIn>;

test.each<[string, (node: Node) => unknown, string[]]>([
  ['its answer', (node) => node.answer(true), ['cd']],
  ['a while', (node) => node.turn(301), ['cd']],
  ['a flush', (node) => void node.publisher.flush(), ['cd']],
  ['one with a deadline', (node) => node.publish('e', { timeoutMs: 50 }), ['cd', 'e']],
])('messages for a crowded node are gathered until %s', async (_, release, rest) => {
  const node = await afterAnswer(true);
  expect(node.batches()).toEqual(['a', 'b']);
  await release(node);
  await node.turn(1);
  expect(node.batches()).toEqual(['a', 'b', ...rest]);
});

test('a body that an earlier stream may still be sending is not written over', async () => {
  const node = standIn();
  await node.publish('a'.repeat(100_000));
  node.cut();
  await node.answer(false);
  await node.publish('b'.repeat(100_000));
  expect(node.batches().map((bodies) => bodies[0])).toEqual(['a', 'a', 'b']);
});
