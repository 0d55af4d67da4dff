import { gzipSync } from 'node:zlib';
import { CompressionTypes, ConfigResourceTypes } from 'kafkajs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { type Client, connect } from '../../../src/client/index.js';
import { APIS } from '../../../src/doors/kafka/apis/index.js';
import { uniqueName, useCluster } from '../../support/index.js';
import { batchOf, E, encodeRequest, kafkajs, raw, type Raw, valuesOf } from './support.js';

const cluster = await useCluster({ nodes: 3 });
const addresses = cluster.nodes.map((node) => node.kafkaAddress);
const kafka = kafkajs(addresses);
const opened: Raw[] = [];
let admin, sdk: Client;

beforeAll(async () => {
  [admin, sdk] = await Promise.all([kafka.admin(), connect(cluster.addresses)]);
});
afterAll(async () => {
  for (const client of opened) client.close();
  await Promise.all([kafka.close(), sdk.close()]);
});

const until = (condition: () => unknown) =>
  vi.waitUntil(condition, { timeout: 40_000, interval: 20 });

/** Each goes to the next node, so that most are not at the leader or the coordinator. */
async function client(address = addresses[opened.length % addresses.length]) {
  const connected = await raw(address);
  opened.push(connected);
  return connected;
}

async function topicWith(partitions = 1, configs = {}) {
  const [topic, own] = [uniqueName('topic'), await client()];
  const { errorCode, topicId } = await own.create(topic, partitions, configs);
  expect(errorCode).toBe(0);
  return { topic, topicId, own };
}

const numbered = (count: number, from = 0) =>
  Array.from({ length: count }, (_, index) => `${from + index}`);
const messagesOf = (values: string[]) => values.map((value) => ({ key: value, value }));

describe.concurrent('kafkajs', () => {
  test('creates a topic by using it, and gets each record back exactly', async () => {
    const topic = uniqueName('first-use');
    const messages = [
      { key: 'text', value: 'é', timestamp: '5', headers: { a: Buffer.from('1') } },
      {
        key: Buffer.of(0, 255),
        value: null,
        timestamp: '4',
        headers: { a: [Buffer.of(255), Buffer.of()] },
      },
      { key: null, value: '', timestamp: '9000000000000', headers: {} },
      { key: '', value: 'x'.repeat(900_000), timestamp: '1', headers: {} },
    ];
    await (await kafka.producer()).send({ topic, messages, compression: CompressionTypes.GZIP });
    const { received } = await kafka.consumer(uniqueName('group'), topic);
    await until(() => received.length === 4);
    const text = (value) => (value === null ? null : Buffer.from(value).toString('latin1'));
    const shown = ({ key, value, timestamp, headers }) => [
      text(key),
      text(value),
      timestamp,
      headers,
    ];
    expect(received.map(shown)).toEqual(messages.map(shown));
    expect(await admin.fetchTopicOffsetsByTimestamp(topic, 6)).toEqual([
      { partition: 0, offset: '2' },
    ]);
  });

  test('shares partitions in a group, goes on from its commits, and administers it', async () => {
    const [{ topic }, groupId] = [await topicWith(4), uniqueName('group')];
    const producer = await kafka.producer({ idempotent: true });
    const pair = await Promise.all([
      kafka.consumer(groupId, topic),
      kafka.consumer(groupId, topic),
    ]);
    await until(async () => {
      const [{ state, members }] = (await admin.describeGroups([groupId])).groups;
      return state === 'Stable' && members.length === 2;
    });
    await producer.send({ topic, messages: messagesOf(numbered(40)) });
    const committed = async () =>
      (await admin.fetchOffsets({ groupId, topics: [topic] }))[0].partitions.reduce(
        (sum, { offset }) => sum + Number(offset),
        0,
      );
    await until(async () => (await committed()) === 40);
    expect(
      pair.map(({ received }) => new Set(received.map(({ partition }) => partition)).size),
    ).toEqual([2, 2]);
    expect(valuesOf(pair.flatMap(({ received }) => received)).sort()).toEqual(numbered(40).sort());
    const { groups } = await admin.listGroups();
    expect(groups.filter((group) => group.groupId === groupId)).toEqual([
      { groupId, protocolType: 'consumer' },
    ]);
    await expect(admin.deleteGroups([groupId])).rejects.toMatchObject({
      groups: [{ errorCode: E.NON_EMPTY_GROUP }],
    });

    await Promise.all(pair.map(({ consumer }) => consumer.disconnect()));
    await producer.send({ topic, messages: messagesOf(['later']) });
    const next = await kafka.consumer(groupId, topic);
    await until(async () => (await committed()) === 41);
    expect(valuesOf(next.received)).toEqual(['later']);
    await next.consumer.disconnect();
    await admin.deleteGroups([groupId]);
    expect((await admin.describeGroups([groupId])).groups[0].state).toBe('Dead');
  });

  test('commits records and offsets together, and queues see only what is committed', async () => {
    const [{ topic, own }, groupId] = [await topicWith(3), uniqueName('group')];
    await sdk.createSubscription(topic, { topic });
    const producer = await kafka.producer({ transactionalId: topic, maxInFlightRequests: 1 });
    const { received } = await kafka.consumer(uniqueName('group'), topic);
    const offsetNow = async () =>
      (
        await own.call(
          'offsetFetch',
          { groupId, topics: [{ name: topic, partitions: [0] }], requireStable: true },
          7,
        )
      ).topics[0].partitions[0];
    for (const [outcome, offset] of [
      ['abort', 1],
      ['commit', 2],
      ['abort', 3],
    ] as const) {
      const transaction = await producer.transaction();
      await transaction.send({
        topic,
        messages: [0, 1, 2].map((partition) => ({ partition, value: outcome })),
      });
      const topics = [{ topic, partitions: [{ partition: 0, offset: `${offset}` }] }];
      await transaction.sendOffsets({ consumerGroupId: groupId, topics });
      expect((await offsetNow()).errorCode).toBe(E.UNSTABLE_OFFSET_COMMIT);
      await transaction[outcome]();
    }
    expect(await offsetNow()).toMatchObject({ errorCode: 0, offset: 2 });
    const last = await producer.transaction();
    await last.send({ topic, messages: [{ partition: 0, value: 'last' }] });
    await last.commit();
    await until(() => received.length >= 4);
    expect(valuesOf(received).sort()).toEqual(['commit', 'commit', 'commit', 'last']);
    expect(valuesOf((await own.fetch(topic, 0, { isolationLevel: 0 })).records)).toEqual([
      'abort',
      'commit',
      'abort',
      'last',
    ]);
    await until(async () => (await sdk.describeSubscription(topic)).stats.backlogMessages === 4);
  });

  test('is fenced by a producer of the same transactional id', async () => {
    const { topic, own } = await topicWith();
    const zombie = await (
      await kafka.producer({ transactionalId: topic, retry: { retries: 3 } })
    ).transaction();
    await zombie.send({ topic, messages: [{ value: 'zombie' }] });
    const next = await (await kafka.producer({ transactionalId: topic })).transaction();
    await expect(zombie.commit()).rejects.toMatchObject({ code: E.INVALID_PRODUCER_EPOCH });
    await next.send({ topic, messages: [{ value: 'next' }] });
    await next.commit();
    expect(
      valuesOf((await own.fetch(topic, 0, { maxWaitMs: 20_000, minBytes: 1 })).records),
    ).toEqual(['next']);
  });

  test('administers topics, partitions, configs and records', async () => {
    // A client goes on asking for each topic that it has used, and so would fail other tests over this one.
    const [topic, admin] = [uniqueName('managed'), await kafka.admin()];
    const configEntries = [{ name: 'retention.ms', value: '3600000' }];
    expect(
      await admin.createTopics({
        topics: [{ topic, numPartitions: 2, replicationFactor: 3, configEntries }],
      }),
    ).toBe(true);
    expect(await admin.createTopics({ topics: [{ topic }] })).toBe(false);
    await admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] });
    expect((await sdk.getTopic(topic)).settings).toMatchObject({
      partitions: 3,
      retentionMs: 3_600_000,
    });

    const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
    await admin.alterConfigs({
      resources: [{ ...resource, configEntries: [{ name: 'retention.bytes', value: '1000000' }] }],
    });
    const { resources } = await admin.describeConfigs({
      resources: [{ ...resource, configNames: ['retention.ms', 'retention.bytes'] }],
    });
    expect(resources[0].configEntries).toMatchObject([
      { configValue: '604800000', isDefault: true },
      { configValue: '1000000', isDefault: false },
    ]);

    await (
      await kafka.producer()
    ).send({ topic, messages: numbered(5).map((value) => ({ partition: 2, value })) });
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 2, offset: '3' }] });
    expect(await admin.fetchTopicOffsets(topic)).toContainEqual({
      partition: 2,
      offset: '5',
      high: '5',
      low: '3',
    });
    const { brokers } = await admin.describeCluster();
    expect(new Set(brokers.map(({ port }) => port))).toEqual(
      new Set(cluster.nodes.map(({ ports }) => ports.kafka)),
    );
    await admin.deleteTopics({ topics: [topic] });
    expect(await admin.listTopics()).not.toContain(topic);
  });
});

describe.concurrent('records', () => {
  test('keep the order of their requests, also without acks', async () => {
    const { topic, own } = await topicWith();
    const request = (value: string) =>
      encodeRequest(
        'produce',
        { acks: 0, topics: [{ name: topic, partitions: [{ records: batchOf([value]) }] }] },
        9,
      );
    (await client()).socket.end(Buffer.concat(numbered(300).map(request)));
    await until(async () => (await own.fetch(topic, 0)).highWatermark === 300);
    expect(valuesOf((await own.fetch(topic, 0)).records)).toEqual(numbered(300));
  });

  test('of an idempotent producer are stored once, and in order', async () => {
    const { topic, own } = await topicWith();
    const { producerId } = await own.call('initProducerId');
    const send = async (baseSequence: number, producerEpoch = 1) => {
      const batch = batchOf(['a', 'b'], { producerId, producerEpoch, baseSequence });
      const { errorCode, baseOffset } = await (await client()).produce(topic, batch);
      return [errorCode, baseOffset];
    };
    expect([
      await send(0),
      await send(2),
      await send(0),
      await send(6),
      await send(4, 0),
      await send(4),
    ]).toEqual([
      [0, 0],
      [0, 2],
      [0, 0],
      [E.OUT_OF_ORDER_SEQUENCE_NUMBER, -1],
      [E.INVALID_PRODUCER_EPOCH, -1],
      [0, 4],
    ]);
  });

  test('wake a fetch that waits, which keeps to its limits and its range', async () => {
    const { topic, own } = await topicWith();
    const reader = await client();
    expect(await reader.fetch(topic, 0)).toMatchObject({ errorCode: 0, records: [] });
    const waiting = reader.fetch(topic, 0, { maxWaitMs: 250_000, minBytes: 2000 });
    for (const value of ['a', 'b', 'c']) await own.produce(topic, batchOf([value.repeat(700)]));
    expect((await waiting).records).toHaveLength(3);
    expect((await reader.fetch(topic, 1, { maxBytes: 1 })).records).toMatchObject([{ offset: 1 }]);
    await own.ofPartition('deleteRecords', topic, { offset: 1 }, {});
    for (const offset of [-1, 0, 4, 2 ** 62])
      expect((await own.fetch(topic, offset)).errorCode).toBe(E.OFFSET_OUT_OF_RANGE);
    expect((await own.fetch(topic, 0, { partition: 1 })).errorCode).toBe(
      E.UNKNOWN_TOPIC_OR_PARTITION,
    );
    const { results } = await own.call('describeLogDirs', {
      topics: [{ name: topic, partitions: [0] }],
    });
    expect(results[0].topics[0].partitions[0].size).toBeGreaterThanOrEqual(1400);
  });

  test("have the broker's time, if their topic says so", async () => {
    const { topic, own } = await topicWith(1, { 'message.timestamp.type': 'LogAppendTime' });
    const producer = await own.call('initProducerId', { transactionalId: null, producerId: -1 });
    const produce = async (baseSequence: number) =>
      (await own.produce(topic, batchOf(['a', 'b'], { ...producer, baseSequence }))).logAppendTime;
    const first = await produce(0);
    await until(() => Date.now() > first + 5);
    const second = await produce(2);
    expect([second > first, await produce(0)]).toEqual([true, first]);
    expect((await own.fetch(topic, 0)).batches).toMatchObject(
      [first, second].map((maxTimestamp) => ({ maxTimestamp, count: 2, hasAppendTime: true })),
    );
    for (const timestamp of [first + 1, -3]) {
      expect(await own.ofPartition('listOffsets', topic, { timestamp }, {})).toMatchObject({
        offset: 2,
        timestamp: second,
      });
    }
  });

  test('are compacted by key, and need one', async () => {
    const { topic, own } = await topicWith(1, {
      'cleanup.policy': 'compact',
      'min.compaction.lag.ms': '0',
    });
    await own.produce(
      topic,
      batchOf([{ key: 'a', value: '1' }, { key: 'b', value: '2' }, { key: 'a' }]),
    );
    expect(await own.produce(topic, batchOf([{ key: 'c' }, 'keyless']))).toMatchObject({
      errorCode: E.INVALID_RECORD,
      recordErrors: [{ index: 1 }],
    });
    await until(async () => (await own.fetch(topic, 0)).records.length === 2);
    expect((await own.fetch(topic, 0)).records).toMatchObject([
      { offset: 1 },
      { offset: 2, value: null },
    ]);
  });

  test('share one limit on what a request inflates to', async () => {
    const { topic, own } = await topicWith();
    const bomb = { records: batchOf(['a'], { codec: 1 }, () => gzipSync(Buffer.alloc(33 << 20))) };
    const { topics } = await own.call('produce', {
      acks: 1,
      topics: [{ name: topic, partitions: [bomb, bomb] }],
    });
    expect(topics[0].partitions).toMatchObject([
      {
        errorCode: E.MESSAGE_TOO_LARGE,
        errorMessage: expect.stringContaining('over 33554432 bytes'),
      },
      { errorCode: E.MESSAGE_TOO_LARGE, errorMessage: expect.stringContaining('over 0 bytes') },
    ]);
  });

  test('that are bad get their error, and their neighbours are stored', async () => {
    const { topic, own } = await topicWith(1, { 'max.message.bytes': '10' });
    const good = batchOf(['good']);
    const changed = (at: number) => Buffer.from(good).fill(1, at, at + 1);
    const cases = [
      [changed(68), E.CORRUPT_MESSAGE],
      [good.subarray(0, 64), E.CORRUPT_MESSAGE],
      [changed(16), E.UNSUPPORTED_FOR_MESSAGE_FORMAT],
      [null, E.INVALID_RECORD],
      [Buffer.concat([good, good]), E.INVALID_RECORD],
      [batchOf(['a'], { count: 2, lastOffsetDelta: 1 }), E.INVALID_RECORD],
      [batchOf(['a'], { isControl: true }), E.INVALID_RECORD],
      [batchOf(['a'], { codec: 4 }), E.INVALID_RECORD],
      [batchOf(['a'], { codec: 7 }), E.UNSUPPORTED_COMPRESSION_TYPE],
      [
        batchOf(['a'], { isTransactional: true, producerId: 1, producerEpoch: 0, baseSequence: 0 }),
        E.INVALID_TXN_STATE,
      ],
      [batchOf([{ value: 'a', timestamp: -2 }]), E.INVALID_TIMESTAMP],
      [batchOf(['more than ten bytes']), E.MESSAGE_TOO_LARGE],
      [good, 0],
    ];
    const { topics } = await own.call('produce', {
      acks: 1,
      topics: [{ name: topic, partitions: cases.map(([records]) => ({ records })) }],
    });
    expect(topics[0].partitions.map(({ errorCode }) => errorCode)).toEqual(
      cases.map(([, code]) => code),
    );
    expect(valuesOf((await own.fetch(topic, 0)).records)).toEqual(['good']);
  });
});

describe.concurrent('administration', () => {
  test.for([
    [{ name: 'a b' }, E.INVALID_TOPIC_EXCEPTION],
    [{ partitions: 0 }, E.INVALID_PARTITIONS],
    [{ replicationFactor: 4 }, E.INVALID_REPLICATION_FACTOR],
    [{ assignments: [{ nodeIds: [1] }] }, E.INVALID_REPLICA_ASSIGNMENT],
    [{ configs: [{ name: 'compression.type', value: 'lz4' }] }, E.INVALID_CONFIG],
    [{ configs: [{ name: 'min.insync.replicas', value: '3' }] }, E.INVALID_CONFIG],
    [{ configs: [{ name: 'retention.ms', value: 'soon' }] }, E.INVALID_CONFIG],
    [{ configs: [{ name: 'constructor', value: '1' }] }, E.INVALID_CONFIG],
  ])('a topic with %j is refused', async ([settings, errorCode]) => {
    const { topics } = await (
      await client()
    ).call('createTopics', { topics: [{ name: 'refused', ...settings }] });
    expect(topics).toMatchObject([{ errorCode, errorMessage: expect.any(String) }]);
  });

  test('a topic that keeps nothing starts to when it is first used', async () => {
    const [name, own] = [uniqueName('plain'), await client()];
    await sdk.createTopic(name);
    const look = async (allowAutoTopicCreation: boolean) =>
      (await own.call('metadata', { topics: [{ name }], allowAutoTopicCreation })).topics[0];
    expect((await look(false)).errorCode).toBe(E.UNKNOWN_TOPIC_OR_PARTITION);
    const { topicId, partitions } = await look(true);
    expect(partitions).toHaveLength(1);
    expect((await own.call('metadata', { topics: [{ topicId }] })).topics).toMatchObject([
      { name },
    ]);
    expect((await own.call('deleteTopics', { topics: [{ topicId }] })).topics).toMatchObject([
      { name, errorCode: 0 },
    ]);
    expect((await look(true)).topicId).not.toBe(topicId);
  });

  test('a topic that keeps nothing keeps its size limit when it is created again', async () => {
    const [name, own] = [uniqueName('plain'), await client()];
    await sdk.createTopic(name, { maxMessageBytes: 100 });
    await own.create(name, 2, { 'retention.ms': '60000' });
    expect((await sdk.getTopic(name)).settings).toMatchObject({
      partitions: 2,
      maxMessageBytes: 100,
    });
  });

  test('a commit that was held up on one node does not end the next transaction', async () => {
    const [{ topic, own: slow }, other] = [await topicWith(), await client()];
    const producer = await slow.call('initProducerId', {
      transactionalId: topic,
      timeoutMs: 60_000,
    });
    const named = { ...producer, transactionalId: topic };
    const write = async (through: Raw, baseSequence: number, value: string) => {
      await through.call('addPartitionsToTxn', {
        ...named,
        topics: [{ name: topic, partitions: [0] }],
      });
      const batch = batchOf([value], { ...producer, baseSequence, isTransactional: true });
      expect((await through.produce(topic, batch)).errorCode).toBe(0);
    };
    await write(slow, 0, 'committed');
    expect((await other.call('endTxn', { ...named, commit: true })).errorCode).toBe(0);
    await write(other, 1, 'aborted');
    await expect(slow.call('endTxn', { ...named, commit: true })).rejects.toThrow('closed');
    expect((await other.call('endTxn', { ...named, commit: false })).errorCode).toBe(0);
    expect(valuesOf((await other.fetch(topic, 0)).records)).toEqual(['committed']);
  });

  test('partitions are led by the leaders of their shards', async () => {
    const { topic, own } = await topicWith(6);
    await vi.waitFor(async () => {
      const [{ brokers, topics }, { leader, shards }] = await Promise.all([
        own.call('metadata', { topics: [{ name: topic }] }),
        sdk.cluster.status(),
      ]);
      const named = topics[0].partitions.map(
        ({ leaderId }) => brokers.find(({ nodeId }) => nodeId === leaderId).port,
      );
      const leaders = shards.length > 1 ? shards.map((shard) => shard.leader) : [leader];
      expect(new Set(named)).toEqual(
        new Set(leaders.map((name) => cluster.node(name).ports.kafka)),
      );
    }, 40_000);
  });

  test("an offset comes back with its leader epoch, and a group's configs are shown", async () => {
    const [{ topic, own }, groupId] = [await topicWith(2), uniqueName('group')];
    const partitions = [
      { partition: 0, offset: 1, leaderEpoch: -1 },
      { partition: 1, offset: 2, leaderEpoch: 0 },
    ];
    await own.call('offsetCommit', { groupId, topics: [{ name: topic, partitions }] });
    expect((await own.call('offsetFetch', { groupId, topics: null }, 7)).topics).toMatchObject([
      { partitions },
    ]);
    const resources = [{ resourceType: 32, resourceName: groupId }];
    expect((await own.call('describeConfigs', { resources })).resources).toMatchObject([
      { configs: [{ name: 'consumer.session.timeout.ms', value: '45000', readOnly: true }] },
    ]);
  });

  test('configs change one at a time', async () => {
    const { topic, own } = await topicWith(1, { 'retention.ms': '5000' });
    const configs = [{ name: 'cleanup.policy', operation: 2, value: 'compact' }];
    const resources = [{ resourceType: 2, resourceName: topic, configs }];
    await own.call('incrementalAlterConfigs', { resources, validateOnly: true });
    expect((await sdk.getTopic(topic)).settings.compact).toBeFalsy();
    await own.call('incrementalAlterConfigs', { resources });
    expect((await sdk.getTopic(topic)).settings).toMatchObject({
      compact: true,
      retentionMs: 5000,
    });
  });
});

/** A member of a classic group, through a node of its own. */
async function classicMember(
  groupId: string,
  options: { instanceId?: string; sessionTimeoutMs?: number; address?: string } = {},
) {
  const own = await client(options.address);
  const self = { groupId, instanceId: options.instanceId, memberId: '', generation: -1 };
  const join = async () => {
    const timeouts = {
      sessionTimeoutMs: options.sessionTimeoutMs ?? 60_000,
      rebalanceTimeoutMs: 60_000,
    };
    const protocols = [{ name: 'p', metadata: Buffer.from('m') }];
    const joined = await own.call('joinGroup', {
      ...self,
      ...timeouts,
      protocolType: 'connect',
      protocols,
    });
    Object.assign(self, { memberId: joined.memberId, generation: joined.generation });
    if (joined.errorCode === E.MEMBER_ID_REQUIRED) return join();
    const assignments = joined.members.map(({ memberId }) => ({
      memberId,
      assignment: Buffer.from(memberId),
    }));
    const { errorCode, assignment } = await own.call('syncGroup', { ...self, assignments });
    return {
      ...joined,
      errorCode: joined.errorCode || errorCode,
      assignment: assignment.toString(),
    };
  };
  return {
    self,
    join,
    beat: async () => (await own.call('heartbeat', self)).errorCode,
    commit: async (topic: string, as = {}) =>
      (
        await own.ofPartition(
          'offsetCommit',
          topic,
          { offset: 1, metadata: 'note' },
          { ...self, ...as },
        )
      ).errorCode,
  };
}

/** A member of the consumer protocol, which takes and gives up partitions as it is told. */
async function consumerMember(groupId: string, subscription: object, address?: string) {
  const own = await client(address);
  const self = { groupId, memberId: uniqueName('member'), memberEpoch: 0, owned: [] };
  return {
    self,
    own,
    held: () => self.owned.flatMap(({ partitions }) => partitions),
    async beat(more = {}) {
      const first = self.memberEpoch === 0 && { rebalanceTimeoutMs: 60_000, ...subscription };
      const { errorCode, memberEpoch, assignment } = await own.call('consumerGroupHeartbeat', {
        ...self,
        ...first,
        ...more,
      });
      if (errorCode === 0)
        Object.assign(self, { memberEpoch, owned: assignment?.topics ?? self.owned });
      return errorCode;
    },
  };
}

describe.concurrent('groups', () => {
  test('rebalance when a member comes or falls silent, and refuse commits from before', async () => {
    const [{ topic, own }, groupId] = [await topicWith(), uniqueName('group')];
    const [first, second] = [
      await classicMember(groupId),
      await classicMember(groupId, { sessionTimeoutMs: 3000 }),
    ];
    expect(await first.join()).toMatchObject({
      errorCode: 0,
      generation: 1,
      assignment: first.self.memberId,
    });
    const joining = second.join();
    await until(async () => (await first.beat()) === E.REBALANCE_IN_PROGRESS);
    expect(await first.commit(topic)).toBe(0);
    expect((await first.join()).members).toHaveLength(2);
    expect(await joining).toMatchObject({
      generation: 2,
      members: [],
      assignment: second.self.memberId,
    });
    expect(await first.commit(topic, { generation: 1 })).toBe(E.ILLEGAL_GENERATION);
    expect(await first.commit(topic, { generation: -1, memberId: '' })).toBe(E.UNKNOWN_MEMBER_ID);
    expect(await first.commit('missing')).toBe(E.UNKNOWN_TOPIC_OR_PARTITION);
    await until(async () => (await first.beat()) === E.REBALANCE_IN_PROGRESS);
    expect((await first.join()).members).toHaveLength(1);
    expect(await second.commit(topic)).toBe(E.UNKNOWN_MEMBER_ID);
    const { groups } = await own.call('offsetFetch', { groups: [{ groupId }] });
    expect(groups[0].topics).toMatchObject([
      { name: topic, partitions: [{ offset: 1, metadata: 'note' }] },
    ]);
  });

  test('let a static member restart with no rebalance, and fence its former self', async () => {
    const groupId = uniqueName('group');
    const [former, next] = [
      await classicMember(groupId, { instanceId: 'a' }),
      await classicMember(groupId, { instanceId: 'a' }),
    ];
    const { generation, assignment } = await former.join();
    expect(await next.join()).toMatchObject({ generation, assignment, skipAssignment: true });
    expect([await former.beat(), await next.beat()]).toEqual([E.FENCED_INSTANCE_ID, 0]);
    expect(await (await consumerMember(groupId, { topicNames: [] })).beat()).toBe(
      E.GROUP_ID_NOT_FOUND,
    );
    await (await client()).call('leaveGroup', { groupId, members: [{ instanceId: 'a' }] });
    expect(await next.beat()).toBe(E.UNKNOWN_MEMBER_ID);
  });

  test('of the consumer protocol move a partition once it has been given up', async () => {
    const [{ topic, topicId, own }, groupId] = [await topicWith(4), uniqueName('group')];
    const first = await consumerMember(groupId, { topicNames: [topic] });
    const second = await consumerMember(groupId, { topicRegex: `${topic.slice(0, -1)}.` });
    await until(async () => (await first.beat()) === 0 && first.held().length === 4);
    const before = first.self.memberEpoch;
    const counts = [];
    for (const member of [second, first, second, first, second]) {
      expect(await member.beat()).toBe(0);
      counts.push([first.held().length, second.held().length]);
    }
    expect(counts).toEqual([
      [4, 0],
      [2, 0],
      [2, 0],
      [2, 0],
      [2, 2],
    ]);
    const commit = async (generation: number) =>
      (await own.ofPartition('offsetCommit', topic, {}, { ...first.self, generation })).errorCode;
    expect([await commit(before), await commit(first.self.memberEpoch)]).toEqual([
      E.STALE_MEMBER_EPOCH,
      0,
    ]);
    const { groups } = await own.call('consumerGroupDescribe', { groupIds: [groupId] });
    expect(groups[0]).toMatchObject({
      state: 'Stable',
      members: [{ assignment: { topics: [{ topicId, name: topic }] } }, {}],
    });
    const forget = async () =>
      (await own.call('offsetDelete', { groupId, topics: [{ name: topic, partitions: [0] }] }))
        .topics[0].partitions[0].errorCode;
    expect(await forget()).toBe(E.GROUP_SUBSCRIBED_TO_TOPIC);
    expect(await second.beat({ topicRegex: '(' })).toBe(E.INVALID_REGULAR_EXPRESSION);
    for (const member of [first, second]) await member.beat({ memberEpoch: -1 });
    expect(await forget()).toBe(0);
    // Its client has an id, and has assigned itself a partition.
    expect(await commit(-1)).toBe(0);
  });

  test('of the consumer protocol share a new topic from the start', async () => {
    const [topic, groupId] = [uniqueName('later'), uniqueName('group')];
    const [first, second] = [
      await consumerMember(groupId, { topicNames: [topic] }),
      await consumerMember(groupId, { topicNames: [topic] }),
    ];
    await until(async () => (await first.beat()) === 0 && (await second.beat()) === 0);
    await first.own.create(topic, 4);
    await until(async () => (await first.beat()) === 0 && first.held().length > 0);
    await second.beat();
    expect([first.held().length, second.held().length]).toEqual([2, 2]);
  });
});

describe.concurrent('a connection', () => {
  test('is told our versions when it asks in a later one', async () => {
    const answer = await (await client()).exchange(encodeRequest('apiVersions', {}, 99));
    expect([answer.readInt16BE(4), answer.readInt32BE(6)]).toEqual([
      E.UNSUPPORTED_VERSION,
      Object.keys(APIS).length,
    ]);
  });

  test.for([
    ['is HTTP', Buffer.from('GET / HTTP/1.1\r\n\r\n')],
    ['is empty', Buffer.alloc(4)],
    ['is a long login', Buffer.from('001000000024', 'hex')],
    ['has an unknown key', Buffer.from('0000000a7fff000000000000ffff', 'hex')],
    [
      'names too many resources',
      encodeRequest(
        'describeConfigs',
        { resources: Array.from({ length: 10_001 }, () => ({})) },
        4,
      ),
    ],
    ['has an old version', encodeRequest('fetch', {}, 0)],
    ['has an endless array', Buffer.from('0000000e0003000100000000ffff7fffffff', 'hex')],
  ])('ends after a request that %s', async ([, bytes]) => {
    await expect((await client()).exchange(bytes)).rejects.toThrow('closed');
  });

  test('gets an answer or is closed, whatever is in its fields, and no fault is logged', async () => {
    const { topic } = await topicWith();
    const numbers = [0, -1, 1, -(2 ** 31), 2 ** 31 - 1, 2 ** 62];
    const texts = ['', topic, 'a/b', ' ', '\0', 'x'.repeat(30_000)];
    const skipped = ['deleteTopics', 'createPartitions', 'saslHandshake', 'saslAuthenticate'];
    await Promise.all(
      numbers.map(async (number, index) => {
        const text = texts[index];
        const own = await client();
        const counts = [
          'generation',
          'memberEpoch',
          'producerId',
          'producerEpoch',
          'timeoutMs',
          'maxBytes',
          'offset',
          'timestamp',
          'partition',
          'sessionTimeoutMs',
        ];
        const leaf = {
          ...Object.fromEntries(counts.map((name) => [name, number])),
          ...Object.fromEntries(
            ['name', 'groupId', 'memberId', 'transactionalId', 'resourceName', 'metadata'].map(
              (name) => [name, text],
            ),
          ),
        };
        for (const name of Object.keys(APIS).filter((each) => !skipped.includes(each))) {
          const partitions =
            name === 'createTopics'
              ? 0
              : /Dirs|offsetDelete|PartitionsTo/.test(name)
                ? [number]
                : [{ ...leaf, partition: 0 }, leaf];
          const topics = [text, topic].map((each) => ({ name: each, partitions }));
          const body = {
            ...leaf,
            acks: 1,
            topics,
            groupIds: [text],
            groups: [{ groupId: text }],
            resources: [{ ...leaf, resourceType: 2 }],
          };
          expect(
            JSON.stringify(await own.call(name as never, body)),
            `${name} ${number}`,
          ).not.toContain('"errorCode":-1');
        }
      }),
    );
    for (const node of cluster.nodes) expect(node.log()).not.toMatch(/"door":"kafka".*failed/);
  });
});

test('a member that falls silent times out under a coordinator that never hears of its group', async () => {
  const [groupId, { name }] = [uniqueName('group'), await cluster.follower()];
  await (await classicMember(groupId, { sessionTimeoutMs: 3000 })).join();
  await sdk.cluster.transferLeader(name);
  await until(async () => (await sdk.describeGroup(groupId)).members === 0);
  await sdk.deleteGroup(groupId);
  await expect(sdk.describeGroup(groupId)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('groups and idempotent producers go on through the loss of the coordinator', async () => {
  const [leader, { kafkaAddress: address }] = [await cluster.leader(), await cluster.follower()];
  const [{ topic }, own] = [await topicWith(), await client(address)];
  const classic = await classicMember(uniqueName('group'), { address });
  const modern = await consumerMember(uniqueName('group'), { topicNames: [topic] }, address);
  await classic.join();
  await until(async () => (await modern.beat()) === 0 && modern.held().length === 1);
  const { memberEpoch } = modern.self;
  const { producerId } = await own.call('initProducerId');
  const batch = batchOf(['once'], { producerId, producerEpoch: 0, baseSequence: 0 });
  await own.produce(topic, batch);

  await leader.kill();
  await until(async () => (await classic.beat()) === 0 && (await modern.beat()) === 0);
  expect([await classic.commit(topic), modern.self.memberEpoch, modern.held()]).toEqual([
    0,
    memberEpoch,
    [0],
  ]);
  await until(async () => (await own.produce(topic, batch)).errorCode === 0);
  expect(valuesOf((await own.fetch(topic, 0)).records)).toEqual(['once']);
  await until(async () => (await own.call('metadata', { topics: [] })).brokers.length === 2);
});
