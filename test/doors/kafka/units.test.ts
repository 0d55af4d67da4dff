import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import { describe, expect, test } from 'vitest';
import { Message, PartitionStats, Topic } from '#gen/api';
import { APIS } from '../../../src/doors/kafka/apis/index.js';
import { configsOf, withConfigs } from '../../../src/doors/kafka/configs.js';
import { KafkaError } from '../../../src/doors/kafka/errors.js';
import { decodeRequest } from '../../../src/doors/kafka/frames.js';
import { ASSIGNORS, byTopic } from '../../../src/doors/kafka/groups/assignors.js';
import { ConsumerGroup } from '../../../src/doors/kafka/groups/consumer-group.js';
import { fetchHandlers } from '../../../src/doors/kafka/handlers/fetch.js';
import { readBatch } from '../../../src/doors/kafka/records/batch.js';
import { Codecs } from '../../../src/doors/kafka/records/compression.js';
import { messagesOf } from '../../../src/doors/kafka/records/incoming.js';
import { messageOf } from '../../../src/doors/kafka/records/mapping.js';
import { encodeRead } from '../../../src/doors/kafka/records/outgoing.js';
import { Inbox } from '../../../src/doors/kafka/wire/inbox.js';
import { MalformedError, Reader } from '../../../src/doors/kafka/wire/reader.js';
import { varintBytes, Writer } from '../../../src/doors/kafka/wire/writer.js';
import { EncodedMessage } from '../../../src/model/encoded-message.js';
import { batchesIn, batchOf, encodeRequest, recordsIn } from './support.js';

const runs = (numRuns: number) => ({ seed: 18, numRuns });
const bytes = (maxLength: number) =>
  fc.uint8Array({ maxLength, size: 'max' }).map((each) => Buffer.from(each));
const textOrBytes = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.string({ unit: 'grapheme', size: 'small' }).map((text) => Buffer.from(text)),
  },
  { weight: 1, arbitrary: bytes(8) },
  { weight: 1, arbitrary: fc.constantFrom(null, Buffer.alloc(1025, 'k')) },
);
const headerName = fc.oneof(
  fc.constantFrom('a', 'b', '', '2', '1', '__proto__', 'constructor', 'é'),
  fc.string(),
);
const record = fc.record({
  key: textOrBytes,
  value: textOrBytes,
  headers: fc.array(fc.record({ name: headerName, value: textOrBytes }), { maxLength: 4 }),
  timestamp: fc.oneof(fc.constant(1_700_000_000_000), fc.maxSafeNat()),
});
const damage = fc.array(
  fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff))),
  { minLength: 1, maxLength: 4 },
);

function damaged(given: Buffer, changes: number[][]) {
  const copy = Buffer.from(given);
  for (const [at, byte] of changes) copy[at % copy.length] = byte;
  return copy;
}

const encodedOf = (message) =>
  message instanceof EncodedMessage ? Buffer.from(message.bytes) : Message.encode(message).finish();

function sent(records, nextOffset: number, options = {}) {
  const all = { offset: 0, maxBytes: Infinity, mayExceed: true, takesMarkers: true, ...options };
  return encodeRead({ records, nextOffset, stats: new PartitionStats() }, all);
}

describe('the codec', () => {
  test('reads the numbers that it writes', () => {
    fc.assert(
      fc.property(
        fc.oneof(fc.maxSafeInteger(), fc.integer(), fc.integer({ min: -200, max: 200 })),
        (number) => {
          const writer = new Writer(1);
          writer.varint(number);
          expect(writer.at).toBe(varintBytes(number));
          writer.int64(number);
          const reader = new Reader(Buffer.concat(writer.finish()));
          expect(reader.bytes.readBigInt64BE(reader.end - 8)).toBe(BigInt(number));
          expect([reader.varint(), reader.int64(), reader.left]).toEqual([number, number, 0]);
        },
      ),
      runs(1000),
    );
  });

  test('gives a stream of bytes back whole, however it is cut', () => {
    fc.assert(
      fc.property(
        fc.array(bytes(9).filter(({ length }) => length > 0)),
        fc.integer({ min: 1, max: 20 }),
        (chunks, step) => {
          const inbox = new Inbox();
          const taken = [];
          for (const chunk of chunks) inbox.push(chunk);
          while (inbox.length > 0) {
            inbox.peek(Math.min(4, inbox.length));
            taken.push(inbox.take(Math.min(step, inbox.length)));
          }
          expect(Buffer.concat(taken)).toEqual(Buffer.concat(chunks));
        },
      ),
      runs(200),
    );
  });

  test('decodes a damaged request of any kind and version, or calls it malformed', () => {
    const filled = { name: 'n', partitions: [{ partition: 1 }] };
    const frames = Object.entries(APIS).flatMap(([name, { minVersion, maxVersion }]) =>
      Array.from({ length: maxVersion - minVersion + 1 }, (_, index) => {
        const body = {
          groupId: 'g',
          protocols: [{ name: 'p' }],
          resources: [{ configs: [{}] }],
          topics: [filled],
        };
        return encodeRequest(
          name as never,
          name === 'createTopics' ? {} : body,
          minVersion + index,
        ).subarray(4);
      }),
    );
    for (const frame of frames) expect(decodeRequest(frame).body).toBeDefined();
    const outcomes = { decoded: 0, refused: 0 };
    fc.assert(
      fc.property(fc.constantFrom(...frames), damage, bytes(20), (frame, changes, tail) => {
        try {
          decodeRequest(damaged(Buffer.concat([frame, tail]), changes));
          outcomes.decoded++;
        } catch (error) {
          if (!(error instanceof MalformedError)) throw error;
          outcomes.refused++;
        }
      }),
      runs(10_000),
    );
    expect(Math.min(outcomes.decoded, outcomes.refused)).toBeGreaterThan(1000);
  });

  test('refuses a request of too many elements', () => {
    const frame = encodeRequest('deleteGroups', { groupIds: Array(200_001).fill('') }, 2);
    expect(() => decodeRequest(frame.subarray(4))).toThrow('over 200000 elements');
  });
});

describe('records', () => {
  test('come back exactly, also after the model has decoded them', () => {
    fc.assert(
      fc.property(
        fc.array(record, { minLength: 1, maxLength: 5 }),
        fc.boolean(),
        (records, isDecoded) => {
          const batch = readBatch(batchOf(records));
          const stored = messagesOf(batch, batch.records).map((message, index) => {
            const decoded = Message.decode(encodedOf(message));
            const { timestamp } = records[index];
            // The short way in gives what the long way does.
            expect(decoded).toEqual(
              Message.decode(encodedOf(messageOf(records[index], timestamp))),
            );
            if (message instanceof EncodedMessage)
              expect(message.others.orderingKey).toBe(decoded.orderingKey);
            return {
              offset: 7 + 2 * index,
              timestamp: decoded.timestamp,
              encoded: encodedOf(isDecoded ? decoded : message),
            };
          });
          const back = batchesIn(sent(stored, stored.at(-1).offset + 1).batches).flatMap(recordsIn);
          expect(back).toEqual(records.map((each, index) => ({ ...each, offset: 7 + 2 * index })));
        },
      ),
      runs(150),
    );
  });

  test('that are damaged are refused, or become messages that decode', () => {
    fc.assert(
      fc.property(fc.array(record, { minLength: 1, maxLength: 3 }), damage, (records, changes) => {
        const batch = readBatch(batchOf(records));
        try {
          for (const message of messagesOf(batch, damaged(batch.records, changes)))
            Message.decode(encodedOf(message));
        } catch (error) {
          if (!(error instanceof KafkaError)) throw error;
        }
      }),
      runs(1500),
    );
  });

  test('stop at the limit, but for the first of a response', () => {
    const encoded = Message.encode(new Message({ data: Buffer.alloc(100) })).finish();
    const records = [0, 1, 2].map((offset) => ({ offset, timestamp: 1, encoded }));
    expect(sent(records, 9, { maxBytes: 300 }).nextOffset).toBe(2);
    expect(sent(records, 9, { maxBytes: 1 }).nextOffset).toBe(1);
    expect(sent(records, 9, { maxBytes: 1, mayExceed: false })).toEqual({
      batches: Buffer.alloc(0),
      nextOffset: 0,
    });
    expect(batchesIn(sent(records, 9).batches)[1]).toMatchObject({
      baseOffset: 8,
      isControl: true,
    });
    expect(batchesIn(sent([], 9, { takesMarkers: false }).batches)).toMatchObject([
      { baseOffset: 8, count: 0 },
    ]);
  });
});

describe('compression', async () => {
  const sized = (block: Buffer) => [Buffer.of(0, 0, block.length >> 8, block.length), block];
  const xerial = (data: Buffer) =>
    Buffer.concat([
      Buffer.from('82534e41505059000000000100000001', 'hex'),
      ...[data.subarray(0, 1000), data.subarray(1000)].flatMap((part) => sized(compressSync(part))),
    ]);
  /** A frame that gives no size, of blocks that each repeat one byte 1000 times. */
  const zstd = (data: Buffer) =>
    Buffer.concat([
      Buffer.from('28b52ffd0058', 'hex'),
      ...Array.from({ length: data.length / 1000 }, (_, index) =>
        Buffer.of(index === data.length / 1000 - 1 ? 0x43 : 0x42, 0x1f, 0, data[0]),
      ),
    ]);
  const codecs = new Codecs();
  for (const codec of [1, 2, 3, 4]) await codecs.load(codec);
  const data = Buffer.alloc(300_000, 'z');

  test.for([
    ['gzip', 1, gzipSync],
    ['snappy', 2, compressSync],
    ['framed snappy', 2, xerial],
    ['lz4', 3, compressFrameSync],
    ['zstd', 4, zstd],
  ] as const)('%s inflates up to a limit, and survives damage', ([, codec, compress]) => {
    const compressed = compress(data);
    expect(codecs.inflate(codec, compressed, data.length).equals(data)).toBe(true);
    expect(() => codecs.inflate(codec, compressed, data.length - 1)).toThrow('299999 bytes');
    fc.assert(
      fc.property(damage, (changes) => {
        try {
          return (
            codecs.inflate(codec, damaged(compressed, changes), data.length).length <= data.length
          );
        } catch (error) {
          return error instanceof KafkaError;
        }
      }),
      runs(150),
    );
  });
});

describe('assignors', () => {
  const topicsOf = (sizes: number[]) =>
    sizes.map((partitions, index) => ({ topicId: `t${index}`, partitions }));
  const membersOf = (topics, targets) =>
    targets.map((target, index) => ({ rank: `m${index}`, topics, target }));

  test('uniform is even, and a newcomer moves only what it gets', () => {
    const uniform = ASSIGNORS.get('uniform')!;
    fc.assert(
      fc.property(
        fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 4 }),
        fc.integer({ min: 1, max: 8 }),
        (sizes, count) => {
          const before = uniform(membersOf(topicsOf(sizes), Array(count).fill(new Set())));
          const after = uniform(membersOf(topicsOf(sizes), [...before, new Set()]));
          const loads = after.map(({ size }) => size);
          expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1);
          expect(after.flatMap((keys) => [...keys]).sort()).toEqual(
            before.flatMap((keys) => [...keys]).sort(),
          );
          for (const [index, held] of before.entries())
            expect([...after[index]].filter((key) => !held.has(key))).toEqual([]);
        },
      ),
      runs(200),
    );
  });

  test('range splits topics of one size alike', () => {
    const targets = ASSIGNORS.get('range')!(membersOf(topicsOf([3, 3]), [new Set(), new Set()]));
    expect(targets.map((keys) => byTopic(keys).map(({ partitions }) => partitions.join()))).toEqual(
      [
        ['0,1', '0,1'],
        ['2', '2'],
      ],
    );
  });
});

test('members of the consumer protocol never share a partition, across lost answers and coordinators', () => {
  const topicId = 'ab'.repeat(16);
  const step = fc.record({
    member: fc.nat(3),
    event: fc.constantFrom('beat', 'beat', 'beat', 'beat', 'lose', 'leave', 'failover', 'grow'),
  });
  fc.assert(
    fc.property(fc.array(step, { size: 'medium' }), (steps) => {
      let [partitions, stored, isDirty] = [5, undefined, false];
      const host = { save: () => (isDirty = true), reachableForMs: 0 };
      let group = new ConsumerGroup(host, 0);
      const clients = [0, 1, 2, 3].map((index) => ({
        memberId: `m${index}`,
        memberEpoch: 0,
        held: [],
      }));
      const beat = (client, event = 'beat') => {
        const topics = [{ topicId, name: 't', partitions }];
        const answer = group.heartbeat(
          {
            instanceId: null,
            rackId: null,
            assignor: null,
            topicNames: ['t'],
            topicRegex: null,
            clientId: '',
            clientHost: '',
            rebalanceTimeoutMs: 60_000,
            ...client,
            owned: [{ topicId, partitions: client.held }],
            subscription: { topicNames: ['t'], topicRegex: '', topics, user: '' },
            topicsIndex: partitions,
          },
          500,
        );
        if (isDirty) [stored, isDirty] = [[group.generation, group.encode()], false];
        if (event === 'lose') return;
        client.memberEpoch = Math.max(0, answer.memberEpoch);
        client.held = answer.assignment?.topics[0]?.partitions ?? [];
        const held = clients.flatMap((each) => each.held);
        expect(new Set(held).size).toBe(held.length);
      };
      for (const { member, event } of steps) {
        const client = clients[member];
        if (event === 'grow') partitions++;
        else if (event === 'failover' && stored) {
          group.close();
          group = new ConsumerGroup(host, stored[0]);
          group.restore(stored[1]);
        } else if (event === 'leave' && client.memberEpoch > 0)
          beat(Object.assign(client, { memberEpoch: -1 }));
        else {
          try {
            beat(client, event);
          } catch (error) {
            if (error.kind !== 'FENCED_MEMBER_EPOCH') throw error;
            Object.assign(client, { memberEpoch: 0, held: [] });
          }
        }
      }
      for (let round = 0; round < 5; round++) {
        for (const client of clients) {
          try {
            beat(client);
          } catch (error) {
            if (error.kind !== 'FENCED_MEMBER_EPOCH') throw error;
            Object.assign(client, { memberEpoch: 0, held: [] });
          }
        }
      }
      expect([group.state, clients.flatMap(({ held }) => held).length]).toEqual([
        'Stable',
        partitions,
      ]);
      group.close();
    }),
    runs(150),
  );
});

describe('configs', () => {
  const topicWith = (configs) =>
    withConfigs(new Topic({ partitions: 1 }), new Map(Object.entries(configs)));

  test.for([
    [{}, { retentionMs: 604_800_000, retentionBytes: 0, compact: false }],
    [
      { 'retention.ms': '-1', 'retention.bytes': '9' },
      { retentionMs: 3_153_600_000_000, retentionBytes: 9 },
    ],
    [
      { 'retention.ms': '9223372036854775807', 'segment.bytes': '50' },
      { retentionMs: 3_153_600_000_000 },
    ],
    [
      { 'cleanup.policy': 'compact', 'retention.ms': '5' },
      { compact: true, retentionMs: 0 },
    ],
    [
      { 'cleanup.policy': 'delete, compact', 'delete.retention.ms': '0' },
      { compact: true, retentionMs: 604_800_000, tombstoneRetentionMs: 0 },
    ],
  ])('%o become settings, and come back as they were spelled', ([configs, settings]) => {
    expect(topicWith(configs)).toMatchObject(settings);
    expect(Object.fromEntries(configsOf(topicWith(configs)))).toEqual(configs);
  });

  test('show what another door has set', () => {
    const changed = new Topic({
      ...topicWith({ 'retention.ms': '5' }),
      retentionMs: 0,
      retentionBytes: 7,
    });
    expect(Object.fromEntries(configsOf(changed))).toEqual({
      'retention.ms': '-1',
      'retention.bytes': '7',
    });
    expect(configsOf(new Topic({ partitions: 2, extras: { kafka: Buffer.from('[1') } })).size).toBe(
      0,
    );
  });
});

test('a record over the limit of a fetch gets its turn, though another partition answers sooner', async () => {
  const readPartition = async ({ partition }) => {
    if (partition === 0) await new Promise(setImmediate);
    const message = new Message({ data: Buffer.alloc(partition === 0 ? 5000 : 10) });
    const encoded = Message.encode(message).finish();
    const records = [{ offset: 0, id: 1, topic: 't', publishTime: 1, timestamp: 1, encoded }];
    return { records, nextOffset: 1, stats: new PartitionStats({ endOffset: 2, stableOffset: 2 }) };
  };
  const session = {
    ending: new AbortController().signal,
    watches: { turns: 0, idleAt() {} },
    shared: { context: { outbound: { room: 1e9, admit() {} } } },
    partitionRef: (name, partition) => ({ name, partition }),
    broker: { readPartition },
  };
  const partitions = [0, 1].map((partition) => ({ partition, offset: 0, maxBytes: 1000 }));
  const request = {
    sessionId: 0,
    maxBytes: 1e6,
    maxWaitMs: 0,
    topics: [{ name: 't', partitions }],
  };
  const { topics } = await fetchHandlers.fetch(request, { session, version: 12 });
  expect(Buffer.concat([topics[0].partitions[0].records].flat()).length).toBeGreaterThan(5000);
});
