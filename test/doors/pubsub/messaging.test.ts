import { randomBytes } from 'node:crypto';
import { Client, credentials } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { PullRequest, RPCS } from '#gen/google';
import { useCluster } from '../../support/index.js';
import {
  ackIdsOf,
  CLIENTS,
  Code,
  connectTo,
  expectFailure,
  numbered,
  textsOf,
  useFollower,
  WAIT,
} from './clients.js';

const cluster = await useCluster({ nodes: 3, settings: { doors: 'grpc,pubsub' } });
const keyed = (orderingKey, ...texts) =>
  texts.map((text) => ({ data: Buffer.from(text), orderingKey }));
const backlogOf = (g, subscription) =>
  g.node.metric('wherry_subscription_backlog_messages', {
    namespace: g.projectId,
    subscription: subscription.split('/').at(-1),
  });

describe.each(CLIENTS)('client $version', ({ library }) => {
  const g = useFollower(cluster, library);

  describe('publishing', () => {
    test('carries messages from the publisher to the subscriber', async () => {
      const { topic, subscription } = await g.pair();
      const received = new Map();
      const errors = g.listen(subscription, (message) => {
        received.set(message.id, [
          message.data.toString(),
          message.attributes,
          message.deliveryAttempt,
        ]);
        message.ack();
      });
      const publisher = g.pubsub.topic(topic);
      const ids = await Promise.all(
        numbered(1500).map((n) =>
          publisher.publishMessage({ data: Buffer.from(n), attributes: { n, é: '😀' } }),
        ),
      );
      await expect.poll(() => backlogOf(g, subscription), WAIT).toBe(0);
      expect(ids.map((id) => received.get(id))).toEqual(
        numbered(1500).map((n) => [n, { n, é: '😀' }, 0]),
      );
      expect(errors).toEqual([]);
    });

    test('passes 9 MB, and refuses a publish over 10 MB', async () => {
      const { topic, subscription } = await g.pair();
      const data = randomBytes(9_000_000);
      const received = [];
      g.listen(subscription, (message) => (received.push(message.data), message.ack()));
      await g.pubsub.topic(topic).publishMessage({ data });
      await expect.poll(() => received.length, WAIT).toBe(1);
      expect(received[0].equals(data)).toBe(true);
      const tooLarge = g.pubsub.topic(topic).publishMessage({ data: Buffer.alloc(10_000_001) });
      await expectFailure(tooLarge, Code.INVALID_ARGUMENT, '10000000');
    });

    test('refuses what Google refuses, and stores none of it', async () => {
      const { topic, subscription } = await g.pair();
      const cases = [
        [[], 'number of messages'],
        [numbered(1001), 'number of messages'],
        [['fine', {}], 'needs data'],
        [[{ attributes: { GoogX: '' } }], 'goog'],
        [[{ attributes: { ['k'.repeat(257)]: '' } }], '256'],
        [[{ attributes: { k: 'é'.repeat(513) } }], '1024'],
        [[{ attributes: Object.fromEntries(numbered(101).map((n) => [n, n])) }], '100 attributes'],
        [keyed('k'.repeat(1025), 'x'), 'ordering_key'],
      ];
      for (const [messages, reason] of cases) {
        await expectFailure(g.publish(topic, ...messages), Code.INVALID_ARGUMENT, reason);
      }
      await expectFailure(
        g.publish(topic, ...keyed('a', 'x'), ...keyed('b', 'x')),
        Code.FAILED_PRECONDITION,
      );
      await g.publish(topic, { attributes: { googclient_traceparent: 'x' }, messageId: 'mine' });
      const received = await g.pullNow(subscription);
      expect(received.map(({ message }) => message.attributes)).toEqual([
        { googclient_traceparent: 'x' },
      ]);
      expect(received[0].message.messageId).toMatch(/^\d+$/);
    });

    test('gives ids to messages that reach no subscription', async () => {
      const topic = await g.topic();
      const ids = [...(await g.publish(topic, 'a', 'b')), ...(await g.publish(topic, 'c'))];
      expect(new Set(ids).size).toBe(3);
      expect(await g.pullNow(await g.subscription(topic))).toEqual([]);
    });

    test('filters by attributes', async () => {
      const filter = 'hasPrefix(attributes.kind, "ord") AND attributes.env != "test"';
      const { topic, subscription } = await g.pair({ filter });
      const all = [
        { kind: 'order' },
        { kind: 'order', env: 'test' },
        { env: 'live' },
        { kind: 'ord', env: '' },
      ];
      await g.publish(topic, ...all.map((attributes) => ({ attributes })));
      expect((await g.pullNow(subscription)).map(({ message }) => message.attributes)).toEqual([
        all[0],
        all[3],
      ]);
    });
  });

  describe('leases', () => {
    test('a message comes back after a nack or its deadline, and not after an ack', async () => {
      const { topic, subscription } = await g.pair({ ackDeadlineSeconds: 600 });
      const waiting = g.pull(subscription, 3);
      await g.publish(topic, 'acked', 'nacked', 'expired');
      const [acked, nacked, expired] = await waiting;
      await g.ack(subscription, [acked]);
      await g.ack(subscription, [acked]);
      await g.modack(subscription, [nacked], 0);
      await g.modack(subscription, [nacked], 600);
      expect(textsOf(await g.pullNow(subscription))).toEqual(['nacked']);
      await g.modack(subscription, [expired], 1);
      const [again] = await g.pull(subscription);
      expect(again.message).toEqual(expired.message);
      expect(again.ackId).not.toBe(expired.ackId);
    });

    test('refuses bad requests and foreign ack IDs', async () => {
      const { topic, subscription } = await g.pair();
      const other = await g.subscription(topic);
      await g.publish(topic, 'a');
      const received = await g.pull(subscription);
      await expectFailure(g.ack(other, received), Code.INVALID_ARGUMENT, 'another subscription');
      await expectFailure(g.ack(subscription, [{ ackId: 'nonsense' }]), Code.INVALID_ARGUMENT);
      await expectFailure(g.ack(subscription, []), Code.INVALID_ARGUMENT);
      await expectFailure(g.modack(subscription, received, 601), Code.INVALID_ARGUMENT);
      await expectFailure(
        g.subscriber.pull({ subscription }),
        Code.INVALID_ARGUMENT,
        'max_messages',
      );
      await g.subscriber.deleteSubscription({ subscription });
      await expectFailure(g.ack(subscription, received), Code.NOT_FOUND);
      await g.subscription(topic, { name: subscription });
      await expectFailure(g.ack(subscription, received), Code.INVALID_ARGUMENT);
      expect(textsOf(await g.pullNow(other))).toEqual(['a']);
    });

    test('a retry policy holds a nacked message back', async () => {
      const retryPolicy = { minimumBackoff: { seconds: 600 } };
      const { topic, subscription } = await g.pair({ retryPolicy });
      await g.publish(topic, 'a');
      await g.modack(subscription, await g.pull(subscription), 0);
      expect(await g.pullNow(subscription)).toEqual([]);
      expect(await backlogOf(g, subscription)).toBe(1);
    });

    test('a filter sees where a dead letter came from', async () => {
      const deadLetterTopic = await g.topic();
      const { topic, subscription } = await g.pair({ deadLetterPolicy: { deadLetterTopic } });
      const from = (name) =>
        g.subscription(deadLetterTopic, {
          filter: `attributes.CloudPubSubDeadLetterSourceSubscription = "${name}"`,
        });
      const [own, other] = [await from(subscription.split('/').at(-1)), await from('other')];
      await g.publish(topic, 'poison');
      for (let attempt = 1; attempt <= 5; attempt++)
        await g.modack(subscription, await g.pull(subscription), 0);
      expect(textsOf(await g.pull(own))).toEqual(['poison']);
      expect(await g.pullNow(other)).toEqual([]);
    });

    test('dead-letters after the last attempt', async () => {
      const dead = await g.pair();
      const { topic, subscription } = await g.pair({
        deadLetterPolicy: { deadLetterTopic: dead.topic },
        retryPolicy: { minimumBackoff: { nanos: 1e7 }, maximumBackoff: { nanos: 2e7 } },
      });
      const attempts = [];
      g.listen(subscription, (message) => (attempts.push(message.deliveryAttempt), message.nack()));
      await g.publish(topic, { data: Buffer.from('poison'), attributes: { a: 'b' } });
      const received = await g.pull(dead.subscription);
      expect([attempts, textsOf(received)]).toEqual([[1, 2, 3, 4, 5], ['poison']]);
      expect(received[0].message.attributes).toEqual({
        a: 'b',
        CloudPubSubDeadLetterSourceDeliveryCount: '5',
        CloudPubSubDeadLetterSourceSubscription: subscription.split('/').at(-1),
        CloudPubSubDeadLetterSourceSubscriptionProject: g.projectId,
        CloudPubSubDeadLetterSourceTopicPublishTime: expect.stringMatching(/^20.*\+00:00$/),
      });
    });
  });

  describe('StreamingPull', () => {
    /** A pong comes after whatever the stream had been granted. */
    async function pong(stream) {
      const before = stream.responses.length;
      stream.call.write({});
      await expect.poll(() => stream.responses.length, WAIT).toBeGreaterThan(before);
      return stream.responses.at(-1);
    }

    test('stops at its limit, answers pings, and resumes after an ack through another node', async () => {
      const { topic, subscription } = await g.pair({ enableMessageOrdering: true });
      await g.publish(topic, ...numbered(5));
      const stream = g.stream({ subscription, maxOutstandingMessages: 2, protocolVersion: 1 });
      await expect.poll(() => stream.received.length, WAIT).toBe(2);
      expect(await pong(stream)).toMatchObject({
        receivedMessages: [],
        subscriptionProperties: { messageOrderingEnabled: true, exactlyOnceDeliveryEnabled: false },
      });
      const leader = await connectTo(await cluster.leader(), library);
      onTestFinished(leader.close);
      await leader.ack(subscription, stream.received);
      await expect.poll(() => textsOf(stream.received), WAIT).toEqual(numbered(4));
    });

    test('counts bytes, and takes acks and nacks on the stream', async () => {
      const { topic, subscription } = await g.pair();
      await g.publish(topic, 'first', 'second');
      const stream = g.stream({ subscription, maxOutstandingBytes: 1 });
      await expect.poll(() => stream.received.length, WAIT).toBe(1);
      await pong(stream);
      expect(stream.received).toHaveLength(1);
      stream.call.write({ ackIds: ackIdsOf(stream.received), streamAckDeadlineSeconds: 30 });
      await expect.poll(() => stream.received.length, WAIT).toBe(2);
      stream.call.write({
        modifyDeadlineAckIds: [stream.received[1].ackId],
        modifyDeadlineSeconds: [0],
      });
      await expect
        .poll(() => textsOf(stream.received), WAIT)
        .toEqual(['first', 'second', 'second']);
    });

    test('its leases outlive it', async () => {
      const { topic, subscription } = await g.pair({ enableExactlyOnceDelivery: true });
      await g.publish(topic, 'a');
      const stream = g.stream({ subscription });
      await expect.poll(() => stream.received.length, WAIT).toBe(1);
      stream.call.end();
      await expect.poll(() => stream.code, WAIT).toBe(Code.OK);
      expect(await g.pullNow(subscription)).toEqual([]);
      await g.ack(subscription, stream.received);
    });

    test('ends with INVALID_ARGUMENT after a bad request', async () => {
      const { subscription } = await g.pair();
      const streams = [
        { subscription },
        { maxOutstandingMessages: 1 },
        { streamAckDeadlineSeconds: 5 },
        { ackIds: ['nonsense'] },
        { ackIds: ['zzzz-1-1'] },
        { modifyDeadlineAckIds: ['1-1-1'] },
        { modifyDeadlineAckIds: ['1-1-1'], modifyDeadlineSeconds: [-1] },
      ].map((later) => {
        const stream = g.stream({ subscription });
        stream.call.write(later);
        return stream;
      });
      streams.push(g.stream({ subscription, streamAckDeadlineSeconds: 0 }), g.stream({}));
      await expect
        .poll(() => streams.map(({ code }) => code), WAIT)
        .toEqual(streams.map(() => Code.INVALID_ARGUMENT));
    });

    test('ends with NOT_FOUND when its subscription goes', async () => {
      const { subscription } = await g.pair();
      const stream = g.stream({ subscription });
      await pong(stream);
      await g.subscriber.deleteSubscription({ subscription });
      const late = g.stream({ subscription });
      await expect
        .poll(() => [stream.code, late.code], WAIT)
        .toEqual([Code.NOT_FOUND, Code.NOT_FOUND]);
    });
  });

  describe('ordering', () => {
    test('keeps each key in order across the five streams', async () => {
      const { topic, subscription } = await g.pair({ enableMessageOrdering: true });
      const byKey = Object.fromEntries(numbered(8).map((key) => [key, []]));
      g.listen(subscription, (message) => {
        byKey[message.orderingKey].push(message.data.toString());
        message.ack();
      });
      const publisher = g.pubsub.topic(topic, {
        messageOrdering: true,
        batching: { maxMessages: 10 },
      });
      await Promise.all(
        numbered(100).flatMap((n) =>
          numbered(8).map((key) => publisher.publishMessage(keyed(key, n)[0])),
        ),
      );
      await expect
        .poll(() => Object.values(byKey), WAIT)
        .toEqual(numbered(8).map(() => numbered(100)));
    });

    test('a nack brings back the later messages of its key, acked or not', async () => {
      const { topic, subscription } = await g.pair({ enableMessageOrdering: true });
      await g.publish(topic, ...keyed('k', 'a', 'b', 'c'));
      const [a, b, c] = await g.pull(subscription, 3);
      await g.publish(topic, ...keyed('k', 'd'));
      expect(await g.pullNow(subscription)).toEqual([]);
      await g.ack(subscription, [a, c]);
      await g.modack(subscription, [b], 0);
      expect(textsOf(await g.pull(subscription, 3))).toEqual(['b', 'c', 'd']);
    });
  });

  describe('exactly-once', () => {
    const exactly = { enableExactlyOnceDelivery: true };
    const failureOf = (call) =>
      call.then(
        () => expect.unreachable(),
        (error) => error,
      );

    test('confirms acks to the subscriber', async () => {
      const { topic, subscription } = await g.pair(exactly);
      const responses = [];
      g.listen(subscription, async (message) => responses.push(await message.ackWithResponse()));
      await g.publish(topic, ...numbered(50));
      await expect.poll(() => responses, WAIT).toEqual(Array(50).fill('SUCCESS'));
      expect(await backlogOf(g, subscription)).toBe(0);
    });

    test('fails a superseded ack by its ID, and lets the others be repeated', async () => {
      const { topic, subscription } = await g.pair(exactly);
      await g.publish(topic, 'stale', 'good');
      const [stale, good] = await g.pull(subscription, 2);
      await g.modack(subscription, [stale], 0);
      const current = await g.pull(subscription);
      const failure = await failureOf(g.ack(subscription, [stale, good, { ackId: 'nonsense' }]));
      expect(failure).toMatchObject({
        code: Code.INVALID_ARGUMENT,
        reason: 'EXACTLY_ONCE_ACKID_FAILURE',
      });
      expect(failure.errorInfoMetadata).toEqual({
        [stale.ackId]: 'PERMANENT_FAILURE_INVALID_ACK_ID',
        nonsense: 'PERMANENT_FAILURE_INVALID_ACK_ID',
        [good.ackId]: 'TRANSIENT_FAILURE_ACK_ID',
      });
      await g.ack(subscription, [good, ...current]);
      await expectFailure(g.ack(subscription, [stale]), Code.INVALID_ARGUMENT);
      await expectFailure(g.modack(subscription, [good], 10), Code.INVALID_ARGUMENT);
    });

    test('gives the subscriber the right verdicts for more IDs than a trailer holds', async () => {
      const { topic, subscription } = await g.pair(exactly);
      const held = [];
      g.listen(subscription, (message) => held.push(message), {
        batching: { maxMilliseconds: 50 },
      });
      await g.publish(topic, ...numbered(600));
      await expect.poll(() => held.length, WAIT).toBe(600);
      await g.modack(subscription, [held[599]], 0);
      await expect.poll(() => held.length, WAIT).toBe(601);
      const verdicts = held.map((message) =>
        message.ackWithResponse().catch((error) => error.errorCode),
      );
      expect(await Promise.all(verdicts)).toEqual([
        ...Array(599).fill('SUCCESS'),
        'INVALID',
        'SUCCESS',
      ]);
    });

    test("lists every failure for Java's client, which takes silence for success", async () => {
      const { topic, subscription } = await g.pair(exactly);
      await g.publish(topic, ...numbered(300));
      const received = await g.pull(subscription, 300);
      await g.modack(subscription, received, 0);
      const config = await g.pubsub.getClientConfig();
      const java = new library.v1.SubscriberClient({
        ...config,
        'grpc.primary_user_agent': 'grpc-java-netty/1',
      });
      onTestFinished(() => java.close());
      const failure = await failureOf(
        java.acknowledge({ subscription, ackIds: ackIdsOf(received) }),
      );
      expect(Object.keys(failure.errorInfoMetadata)).toEqual(ackIdsOf(received));
    });

    test('confirms on the stream, and hands out one message of a key at a time', async () => {
      const { topic, subscription } = await g.pair({ ...exactly, enableMessageOrdering: true });
      await g.publish(topic, ...keyed('k', 'a', 'b'));
      const stream = g.stream({ subscription });
      await expect.poll(() => textsOf(stream.received), WAIT).toEqual(['a']);
      const ackIds = ackIdsOf(stream.received);
      stream.call.write({ ackIds });
      await expect.poll(() => textsOf(stream.received), WAIT).toEqual(['a', 'b']);
      stream.call.write({ modifyDeadlineAckIds: ackIds, modifyDeadlineSeconds: [10] });
      const confirmed = (field) => stream.responses.flatMap((response) => response[field] ?? []);
      await expect
        .poll(() => confirmed('modifyAckDeadlineConfirmation'), WAIT)
        .toMatchObject([{ invalidAckIds: ackIds }]);
      expect(confirmed('acknowledgeConfirmation')).toMatchObject([{ ackIds }]);
    });
  });

  describe('seek', () => {
    test('replays from a time, and purges up to one', async () => {
      const { topic, subscription } = await g.pair({ retainAckedMessages: true });
      await g.publish(topic, 'a', 'b');
      const received = await g.pull(subscription, 2);
      await g.ack(subscription, received);
      await g.subscriber.seek({ subscription, time: received[0].message.publishTime });
      expect(textsOf(await g.pullNow(subscription))).toEqual(['a', 'b']);
      await g.pubsub.subscription(subscription).seek(new Date(Date.now() + 3_600_000));
      await g.publish(topic, 'later');
      expect(textsOf(await g.pullNow(subscription))).toEqual(['later']);
      await expectFailure(g.subscriber.seek({ subscription }), Code.INVALID_ARGUMENT);
    });

    test("reaches back into a topic's retention, through the filter", async () => {
      const topic = await g.topic({ messageRetentionDuration: { seconds: 600 } });
      await g.publish(topic, 'plain', { data: Buffer.from('marked'), attributes: { a: '' } });
      const subscription = await g.subscription(topic, { filter: 'attributes:a' });
      await g.subscriber.seek({ subscription, time: {} });
      expect(textsOf(await g.pullNow(subscription))).toEqual(['marked']);
    });

    test('a snapshot holds what was unacked and all that came later', async () => {
      const { topic, subscription } = await g.pair();
      await g.publish(topic, 'acked', 'unacked');
      await g.ack(subscription, await g.pull(subscription));
      const name = g.newName('snapshots');
      const [snapshot] = await g.subscriber.createSnapshot({
        name,
        subscription,
        labels: { a: 'b' },
      });
      expect(snapshot).toMatchObject({ name, topic, labels: { a: 'b' } });
      expect(Number(snapshot.expireTime.seconds)).toBeGreaterThan(Date.now() / 1000 + 6 * 86_400);
      await expectFailure(g.subscriber.createSnapshot({ name, subscription }), Code.ALREADY_EXISTS);
      await g.publish(topic, 'later');
      await g.subscriber.deleteSubscription({ subscription });

      const newer = await g.subscription(topic);
      await g.pubsub.subscription(newer).seek(name);
      expect(textsOf(await g.pullNow(newer))).toEqual(['unacked', 'later']);
      const foreign = await g.pair();
      await expectFailure(
        g.subscriber.seek({ ...foreign, snapshot: name }),
        Code.FAILED_PRECONDITION,
      );
    });

    test('lists, updates and deletes snapshots', async () => {
      const { topic, subscription } = await g.pair();
      const [{ name }] = await g.subscriber.createSnapshot({ subscription });
      expect((await g.publisher.listTopicSnapshots({ topic }))[0]).toEqual([name]);
      const changes = { name, labels: { c: 'd' }, expireTime: { seconds: '4000000000', nanos: 0 } };
      await g.subscriber.updateSnapshot({
        snapshot: changes,
        updateMask: { paths: ['labels', 'expire_time'] },
      });
      const [listed] = await g.subscriber.listSnapshots({ project: g.project });
      expect(listed.find((snapshot) => snapshot.name === name)).toMatchObject({
        ...changes,
        topic,
      });
      await g.publisher.deleteTopic({ topic });
      expect((await g.subscriber.getSnapshot({ snapshot: name }))[0].topic).toBe('_deleted-topic_');
      await expectFailure(g.subscriber.createSnapshot({ subscription }), Code.FAILED_PRECONDITION);
      await g.subscriber.deleteSnapshot({ snapshot: name });
      await expectFailure(g.subscriber.getSnapshot({ snapshot: name }), Code.NOT_FOUND);
    });
  });
});

describe('a bare gRPC client', () => {
  const g = useFollower(cluster, CLIENTS[0].library);
  function bareCall(method, request) {
    const client = new Client(g.node.address, credentials.createInsecure());
    onTestFinished(() => client.close());
    const asIs = (bytes) => bytes;
    let call;
    const code = new Promise((resolve) => {
      call = client.makeUnaryRequest(RPCS[method].path, asIs, asIs, request, (error) =>
        resolve(error?.code),
      );
    });
    return { call, code };
  }

  test('gets INVALID_ARGUMENT for a request that is not protobuf', async () => {
    expect(await bareCall('Publish', Buffer.from([0x0a, 0x7f, 1])).code).toBe(
      Code.INVALID_ARGUMENT,
    );
  });

  test('takes no message with a pull that it cancelled', async () => {
    const { topic, subscription } = await g.pair({ ackDeadlineSeconds: 600 });
    const { call, code } = bareCall(
      'Pull',
      Buffer.from(PullRequest.encode({ subscription, maxMessages: 1 }).finish()),
    );
    await g.pullNow(subscription);
    call.cancel();
    await code;
    await g.pullNow(subscription);
    await g.publish(topic, 'kept');
    expect(textsOf(await g.pull(subscription))).toEqual(['kept']);
  });
});

test('subscribers carry on when the leader is killed, and a stopping node asks for a new stream', async () => {
  const node = await cluster.follower();
  const g = await connectTo(node, CLIENTS[1].library);
  onTestFinished(g.close);
  const { topic, subscription } = await g.pair({
    enableExactlyOnceDelivery: true,
    ackDeadlineSeconds: 600,
  });
  await g.publish(topic, 'before');
  const stream = g.stream({ subscription, streamAckDeadlineSeconds: 600 });
  await expect.poll(() => stream.received.length, WAIT).toBe(1);

  await (await cluster.leader()).kill();
  await g.pubsub.topic(topic).publishMessage({ data: Buffer.from('after') });
  await expect.poll(() => textsOf(stream.received).slice(0, 2), WAIT).toEqual(['before', 'after']);
  await g.ack(subscription, stream.received);
  await node.stop();
  await expect.poll(() => stream.code, WAIT).toBe(Code.UNAVAILABLE);
});
