import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { uniqueName, useCluster } from '../../support/index.js';
import {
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
const DAY = 86_400;
const seconds = (count) => ({ seconds: String(count), nanos: 0 });

describe.each(CLIENTS)('client $version', ({ library }) => {
  const g = useFollower(cluster, library);
  const update = (name, changes, ...paths) =>
    g.subscriber.updateSubscription({ subscription: { name, ...changes }, updateMask: { paths } });

  test('creates, updates and deletes a topic', async () => {
    const [topic] = await g.pubsub.createTopic({ name: uniqueName(), labels: { team: 'a' } });
    await expectFailure(g.pubsub.createTopic(topic.name), Code.ALREADY_EXISTS);
    await topic.setMetadata({ messageRetentionDuration: { seconds: 600 } });
    expect((await topic.getMetadata())[0]).toMatchObject({
      name: topic.name,
      labels: { team: 'a' },
      messageRetentionDuration: seconds(600),
    });
    const [cleared] = await topic.setMetadata({ labels: {}, messageRetentionDuration: null });
    expect([cleared.labels, cleared.messageRetentionDuration]).toEqual([{}, null]);
    await topic.delete();
    expect(await topic.exists()).toEqual([false]);
    await expectFailure(topic.delete(), Code.NOT_FOUND);
    await topic.get({ autoCreate: true });
    expect(await topic.exists()).toEqual([true]);
  });

  test('gives a subscription the defaults, and a name if it has none', async () => {
    const topic = await g.topic({ messageRetentionDuration: { seconds: DAY } });
    const [created] = await g.subscriber.createSubscription({ topic });
    expect(created).toMatchObject({
      name: expect.stringContaining(`${g.project}/subscriptions/`),
      topic,
      ackDeadlineSeconds: 10,
      messageRetentionDuration: seconds(7 * DAY),
      topicMessageRetentionDuration: seconds(DAY),
      expirationPolicy: { ttl: null },
      pushConfig: { pushEndpoint: '' },
      retryPolicy: null,
      deadLetterPolicy: null,
      state: 'ACTIVE',
    });
    const [exact] = await g.subscriber.createSubscription({
      topic,
      enableExactlyOnceDelivery: true,
      retryPolicy: {},
    });
    expect(exact).toMatchObject({
      ackDeadlineSeconds: 60,
      retryPolicy: { minimumBackoff: seconds(10), maximumBackoff: seconds(600) },
    });
  });

  test('updates only what the mask names, and resets what is absent', async () => {
    const deadLetterTopic = await g.topic();
    const settings = {
      ackDeadlineSeconds: 30,
      labels: { a: 'b' },
      filter: 'attributes:x',
      enableMessageOrdering: true,
      retainAckedMessages: true,
      expirationPolicy: { ttl: seconds(8 * DAY) },
      retryPolicy: { minimumBackoff: seconds(0), maximumBackoff: seconds(0) },
      deadLetterPolicy: { deadLetterTopic, maxDeliveryAttempts: 7 },
    };
    const { subscription } = await g.pair(settings);
    const [changed] = await update(
      subscription,
      { ackDeadlineSeconds: 40, labels: { c: 'd' } },
      'ack_deadline_seconds',
    );
    expect(changed).toMatchObject({ ...settings, ackDeadlineSeconds: 40 });
    await g.pubsub
      .subscription(subscription)
      .setMetadata({ deadLetterPolicy: null, retryPolicy: null });
    expect((await g.subscriber.getSubscription({ subscription }))[0]).toMatchObject({
      labels: { a: 'b' },
      deadLetterPolicy: null,
      retryPolicy: null,
    });
  });

  test('updates a nested field, and leaves its siblings', async () => {
    const [deadLetterTopic, other] = [await g.topic(), await g.topic()];
    const oidcToken = { serviceAccountEmail: 'a@example.com', audience: 'one' };
    const { subscription } = await g.pair({
      deadLetterPolicy: { deadLetterTopic, maxDeliveryAttempts: 7 },
      retryPolicy: { minimumBackoff: seconds(1), maximumBackoff: seconds(2) },
      pushConfig: { pushEndpoint: 'http://localhost:1/', oidcToken, pubsubWrapper: {} },
    });
    const [changed] = await update(
      subscription,
      {
        deadLetterPolicy: { deadLetterTopic: g.newName('topics'), maxDeliveryAttempts: 9 },
        retryPolicy: { minimumBackoff: seconds(30), maximumBackoff: seconds(40) },
        expirationPolicy: { ttl: seconds(9 * DAY) },
        pushConfig: { oidcToken: { audience: 'two' }, noWrapper: { writeMetadata: true } },
      },
      'dead_letter_policy.max_delivery_attempts',
      'retry_policy.minimum_backoff',
      'retry_policy.maximum_backoff',
      'expiration_policy.ttl',
      'push_config.oidc_token.audience',
      'push_config.no_wrapper.write_metadata',
    );
    expect(changed).toMatchObject({
      deadLetterPolicy: { deadLetterTopic, maxDeliveryAttempts: 9 },
      retryPolicy: { minimumBackoff: seconds(30), maximumBackoff: seconds(40) },
      expirationPolicy: { ttl: seconds(9 * DAY) },
      pushConfig: {
        pushEndpoint: 'http://localhost:1/',
        oidcToken: { ...oidcToken, audience: 'two' },
        noWrapper: { writeMetadata: true },
        wrapper: 'noWrapper',
      },
    });
    const retarget = (topic) =>
      update(
        subscription,
        { deadLetterPolicy: { deadLetterTopic: topic } },
        'dead_letter_policy.dead_letter_topic',
        'retry_policy.maximum_backoff',
      );
    await expectFailure(retarget(g.newName('topics')), Code.NOT_FOUND);
    expect((await retarget(other))[0]).toMatchObject({
      deadLetterPolicy: { deadLetterTopic: other, maxDeliveryAttempts: 9 },
      retryPolicy: { minimumBackoff: seconds(30), maximumBackoff: seconds(600) },
    });
  });

  test('lists the snapshots of a topic that are in other projects', async () => {
    const { topic, subscription } = await g.pair();
    const name = `projects/${uniqueName()}/snapshots/elsewhere`;
    await g.subscriber.createSnapshot({ name, subscription });
    expect((await g.publisher.listTopicSnapshots({ topic }))[0]).toEqual([name]);
  });

  test.each([
    [[]],
    [['retry_policy.absent']],
    [['retry_policy.constructor']],
    [['schema_settings.encoding.x']],
    [['labels.']],
    [['filter']],
    [['topic']],
    [['enable_message_ordering']],
    [['ackDeadlineSeconds']],
    [['__proto__']],
  ])('refuses the mask %j', async (paths) => {
    const { topic, subscription } = await g.pair();
    await expectFailure(update(subscription, {}, ...paths), Code.INVALID_ARGUMENT, 'update_mask');
    const request = { topic: { name: topic }, updateMask: { paths } };
    await expectFailure(g.publisher.updateTopic(request), Code.INVALID_ARGUMENT, 'update_mask');
  });

  test.each([
    [{ name: 'projects/p/subscriptions/goog-x' }, 'goog'],
    [{ name: 'projects/p/topics/abc' }, 'expected projects/'],
    [{ ackDeadlineSeconds: 9 }, 'ack_deadline_seconds'],
    [{ messageRetentionDuration: { seconds: 32 * DAY } }, 'message_retention_duration'],
    [{ expirationPolicy: { ttl: { seconds: DAY } } }, 'below message_retention_duration'],
    [{ retryPolicy: { minimumBackoff: { seconds: 9 }, maximumBackoff: { seconds: 8 } } }, 'above'],
    [
      { deadLetterPolicy: { deadLetterTopic: 'projects/p/topics/abc', maxDeliveryAttempts: 4 } },
      'max_delivery_attempts',
    ],
    [{ labels: { Upper: 'x' } }, 'label'],
    [{ filter: 'attributes.a = b' }, 'filter'],
    [{ pushConfig: { pushEndpoint: 'ftp://localhost' } }, 'push_endpoint'],
    [
      { pushConfig: { pushEndpoint: 'http://localhost' }, enableExactlyOnceDelivery: true },
      'Exactly-once',
    ],
    [{ bigqueryConfig: { table: 'a.b.c' } }, 'bigquery_config'],
    [{ bigtableConfig: { table: 't' } }, 'bigtable_config'],
    [{ cloudStorageConfig: { bucket: 'b' } }, 'cloud_storage_config'],
    [{ messageTransforms: [{ javascriptUdf: { code: 'x' } }] }, 'message_transforms'],
    [{ tags: { a: 'b' } }, 'tags'],
  ])('refuses a subscription with %j', async (settings, reason) => {
    await expectFailure(g.pair(settings), Code.INVALID_ARGUMENT, reason);
  });

  test.each([
    [{ name: 'projects/p/topics/ab' }, '3 to 255'],
    [{ messageRetentionDuration: { seconds: 599 } }, 'message_retention_duration'],
    [{ kmsKeyName: 'key' }, 'kms_key_name'],
    [{ messageStoragePolicy: { allowedPersistenceRegions: ['x'] } }, 'message_storage_policy'],
    [{ ingestionDataSourceSettings: { awsKinesis: {} } }, 'ingestion_data_source_settings'],
    [{ messageTransforms: [{}] }, 'message_transforms'],
  ])('refuses a topic with %j', async (settings, reason) => {
    await expectFailure(g.topic(settings), Code.INVALID_ARGUMENT, reason);
  });

  test('needs the topics that a subscription names, and leaves an existing one alone', async () => {
    const { topic, subscription } = await g.pair();
    await expectFailure(g.subscription(g.newName('topics')), Code.NOT_FOUND);
    const deadLetterPolicy = { deadLetterTopic: g.newName('topics') };
    await expectFailure(g.subscription(topic, { deadLetterPolicy }), Code.NOT_FOUND);
    await expectFailure(
      update(subscription, { deadLetterPolicy }, 'dead_letter_policy'),
      Code.NOT_FOUND,
    );
    const other = await g.topic();
    await expectFailure(g.subscription(other, { name: subscription }), Code.ALREADY_EXISTS);
    expect((await g.publisher.listTopicSubscriptions({ topic: other }))[0]).toEqual([]);
  });

  test('lists in pages, and across projects', async () => {
    const project = `projects/${uniqueName()}`;
    const names = (collection) =>
      ['aaa', 'b%b', 'c+c'].map((id) => `${project}/${collection}/${id}`);
    const topic = await g.topic();
    for (const name of names('topics')) await g.topic({ name });
    for (const name of names('subscriptions')) await g.subscription(topic, { name });

    const [first, next] = await g.publisher.listTopics(
      { project, pageSize: 2 },
      { autoPaginate: false },
    );
    const [second, end] = await g.publisher.listTopics(next, { autoPaginate: false });
    expect([first.length, end]).toEqual([2, null]);
    expect([...first, ...second].map(({ name }) => name)).toEqual(names('topics'));
    const [subscriptions] = await g.subscriber.listSubscriptions({ project });
    expect(subscriptions).toMatchObject(names('subscriptions').map((name) => ({ name, topic })));
    const attached = [];
    const paged = g.publisher.listTopicSubscriptionsAsync(
      { topic, pageSize: 1 },
      { autoPaginate: false },
    );
    for await (const name of paged) attached.push(name);
    expect(attached).toEqual(names('subscriptions'));
    for (const page of [{ pageSize: 1001 }, { pageToken: '?' }]) {
      await expectFailure(
        g.publisher.listTopics({ project, ...page }, { autoPaginate: false }),
        Code.INVALID_ARGUMENT,
        'page_',
      );
    }
  });

  test('keeps a backlog when its topic is deleted', async () => {
    const { topic, subscription } = await g.pair();
    await g.publish(topic, 'kept');
    await g.publisher.deleteTopic({ topic });
    await expectFailure(g.publish(topic, 'none'), Code.NOT_FOUND);
    await g.topic({ name: topic });
    await g.publish(topic, 'unrelated');
    expect((await g.subscriber.getSubscription({ subscription }))[0].topic).toBe('_deleted-topic_');
    expect(textsOf(await g.pullNow(subscription))).toEqual(['kept']);
  });

  test('detaches a subscription', async () => {
    const { topic, subscription } = await g.pair();
    const stream = g.stream({ subscription, maxOutstandingMessages: 1 });
    await g.publish(topic, 'a', 'b');
    await expect.poll(() => stream.received.length, WAIT).toBe(1);
    await g.pubsub.detachSubscription(subscription);
    expect((await g.subscriber.getSubscription({ subscription }))[0]).toMatchObject({
      detached: true,
      topic,
    });
    expect((await g.publisher.listTopicSubscriptions({ topic }))[0]).toEqual([]);
    await expectFailure(g.pullNow(subscription), Code.FAILED_PRECONDITION, 'detached');
    await expectFailure(g.subscriber.seek({ subscription, time: {} }), Code.FAILED_PRECONDITION);
    await expect.poll(() => stream.code, WAIT).toBe(Code.FAILED_PRECONDITION);
    await g.subscriber.deleteSubscription({ subscription });
  });

  test('stores IAM policies with their resource', async () => {
    const { topic, subscription } = await g.pair();
    const [snapshot] = await g.subscriber.createSnapshot({ subscription });
    const schema = await g.pubsub.createSchema(uniqueName(), 'AVRO', '"int"');
    const bindings = [{ role: 'roles/pubsub.viewer', members: ['user:a@example.com'] }];
    for (const resource of [topic, subscription, snapshot.name, await schema.getName()]) {
      const [untouched] = await g.publisher.getIamPolicy({ resource });
      expect([untouched.bindings, untouched.etag.toString('base64')]).toEqual([[], 'ACAB']);
      const request = { resource, policy: { bindings, etag: untouched.etag } };
      const [stored] = await g.publisher.setIamPolicy(request);
      expect((await g.publisher.getIamPolicy({ resource }))[0]).toMatchObject({
        bindings,
        etag: stored.etag,
        version: 1,
      });
      await expectFailure(g.publisher.setIamPolicy(request), Code.ABORTED);
    }
    const { iam } = g.pubsub.topic(topic);
    const permission = 'pubsub.topics.publish';
    expect((await iam.testPermissions([permission]))[0]).toEqual({ [permission]: true });
    await g.publisher.deleteTopic({ topic });
    expect((await iam.testPermissions([permission]))[0]).toEqual({ [permission]: false });
    await expectFailure(iam.getPolicy(), Code.NOT_FOUND);
    await g.topic({ name: topic });
    expect((await iam.getPolicy())[0].bindings).toEqual([]);
  });
});

describe('what another door made', () => {
  const g = useFollower(cluster, CLIENTS[0].library);
  async function native() {
    const client = await connect(g.node.address, { namespace: g.projectId });
    onTestFinished(() => client.close());
    return client;
  }

  test('is listed and used under its own name', async () => {
    const client = await native();
    await client.createTopic('a/b c', { kind: 'pattern' });
    await client.createSubscription('q', { topic: 'a/b c', key: '#' });
    await client.createSubscription('unbound');
    const topic = `${g.project}/topics/a/b c`;
    expect((await g.subscriber.listSubscriptions({ project: g.project }))[0]).toMatchObject([
      {
        name: `${g.project}/subscriptions/q`,
        topic,
        ackDeadlineSeconds: 30,
        messageRetentionDuration: null,
      },
      { name: `${g.project}/subscriptions/unbound`, topic: '_deleted-topic_' },
    ]);

    const subscription = await g.subscription(topic);
    await client.publish('a/b c', 'native', { routingKey: 'x.y', attributes: { n: 1 } });
    await g.publish(topic, 'google');
    for (const name of [subscription, `${g.project}/subscriptions/q`]) {
      const received = await g.pullNow(name);
      expect([textsOf(received), received[0].message.attributes]).toEqual([
        ['native', 'google'],
        { n: '1' },
      ]);
    }
  });

  test('keeps the settings that a mask does not name', async () => {
    const client = await native();
    const retry = { minBackoffMs: 5000, maxBackoffMs: 6000 };
    const settings = { ackDeadlineMs: 1500, maxMessages: 7, retry, deadLetter: { maxAttempts: 2 } };
    await client.createSubscription('tuned', settings);
    const [updated] = await g.pubsub
      .subscription('tuned')
      .setMetadata({ labels: { a: 'b' }, pushConfig: {} });
    expect(updated.retryPolicy).toEqual({ minimumBackoff: seconds(5), maximumBackoff: seconds(6) });
    expect((await client.getSubscription('tuned')).settings).toMatchObject(settings);
  });

  test('shows what the model says, after another door has changed it', async () => {
    const client = await native();
    const retryPolicy = { minimumBackoff: seconds(5), maximumBackoff: seconds(6) };
    const { topic, subscription } = await g.pair({ retryPolicy, filter: 'attributes:a' });
    const [name, source] = [subscription, topic].map((path) => path.split('/').at(-1));
    await client.updateSubscription(name, { retry: { minBackoffMs: 0, maxBackoffMs: 0 } });
    await client.bind({ topic: source, subscription: name });
    const [{ filter }] = await client.listBindings({ subscription: name });
    await client.unbind({ topic: source, subscription: name, filter });
    expect((await g.subscriber.getSubscription({ subscription }))[0]).toMatchObject({
      retryPolicy: null,
      filter: '',
    });
  });

  test('changes the attempts of a dead-letter policy whose target is no topic', async () => {
    const client = await native();
    await client.createSubscription('failed');
    await client.createSubscription('work', { deadLetter: { subscription: 'failed' } });
    await g.subscriber.updateSubscription({
      subscription: {
        name: `${g.project}/subscriptions/work`,
        deadLetterPolicy: { maxDeliveryAttempts: 8 },
      },
      updateMask: { paths: ['dead_letter_policy.max_delivery_attempts'] },
    });
    expect((await client.getSubscription('work')).settings.deadLetter).toMatchObject({
      subscription: 'failed',
      maxAttempts: 8,
    });
  });

  test("keeps unacked messages for the topic's retention, where that is longer", async () => {
    const topic = await g.topic({ messageRetentionDuration: { seconds: DAY } });
    const subscription = await g.subscription(topic);
    // Shorter than Google allows, so that it has passed by the second publish.
    await (await native()).updateSubscription(subscription.split('/').at(-1), { retentionMs: 1 });
    await g.publish(topic, 'one');
    await g.publish(topic, 'two');
    expect(textsOf(await g.pullNow(subscription))).toEqual(['one', 'two']);
  });

  test('gives a redriven message back as it was published', async () => {
    const client = await native();
    const topic = await g.topic();
    const settings = { topic: topic.split('/').at(-1), deadLetter: { maxAttempts: 1 } };
    await client.createSubscription('parks', settings);
    const subscription = `${g.project}/subscriptions/parks`;
    await g.publish(topic, { attributes: { a: 'b' } });
    await g.modack(subscription, await g.pull(subscription), 0);
    await client.redrive('parks');
    expect((await g.pull(subscription))[0].message.attributes).toEqual({ a: 'b' });
  });

  test('stores no message of an ordered publish that is refused', async () => {
    const client = await native();
    const topic = await g.topic();
    const settings = { topic: topic.split('/').at(-1), ordered: true, rewindKeys: true };
    await client.createSubscription('tight', { ...settings, maxBytes: 10 });
    const texts = ['one', 'far too long', 'two'];
    const messages = texts.map((text) => ({ data: Buffer.from(text), orderingKey: 'k' }));
    await expectFailure(g.publish(topic, ...messages), Code.RESOURCE_EXHAUSTED);
    expect(textsOf(await g.pullNow(`${g.project}/subscriptions/tight`))).toEqual([]);
  });

  test('stores nothing of a publish that only partly fits, in any subscription', async () => {
    const client = await native();
    const { topic, subscription: roomy } = await g.pair();
    await client.createSubscription('small', { topic: topic.split('/').at(-1), maxMessages: 5 });
    await expectFailure(g.publish(topic, ...numbered(10)), Code.RESOURCE_EXHAUSTED);
    await g.publish(topic, 'fits');
    for (const subscription of [roomy, `${g.project}/subscriptions/small`])
      expect(textsOf(await g.pullNow(subscription))).toEqual(['fits']);
  });

  test("stores nothing of a publish that passes its project's quota", async () => {
    const project = await connectTo(g.node, CLIENTS[0].library);
    onTestFinished(() => project.close());
    const { topic, subscription } = await project.pair();
    await (await native()).setNamespace(project.projectId, { maxBytes: 550_000 });
    const messages = Array(10).fill('x'.repeat(100_000));
    await expectFailure(project.publish(topic, ...messages), Code.RESOURCE_EXHAUSTED);
    expect(await project.pullNow(subscription)).toEqual([]);
  });

  test('is refused a subscription that was detached here', async () => {
    const client = await native();
    const { subscription } = await g.pair();
    await g.pubsub.detachSubscription(subscription);
    await expect(client.pull(subscription.split('/').at(-1))).rejects.toThrow(/detached/);
  });
});
