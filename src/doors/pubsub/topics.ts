import { Topic, type TopicSchema } from '#gen/api';
import * as google from '#gen/google';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import { sameMessage } from '../../model/same-message.js';
import { readSchema } from '../schema/store.js';
import type { Handlers, UnaryName } from './calls.js';
import { alreadyExists, invalid } from './errors.js';
import { Extra } from './extras.js';
import {
  checkedLabels,
  durationInRange,
  refuseCloudField,
  required,
  toDuration,
} from './fields.js';
import { GOOGLE_LIMITS } from './limits.js';
import { Mask, type Setters } from './masks.js';
import { formatName, parseName, parseNewName, parseProject } from './names.js';
import { pageOfNames, pageOptions, tokenOf } from './paging.js';
import { describeSchema, toSchemaSettings, toTopicSchema } from './schema-settings.js';

/** Holds the labels. */
const TOPIC_EXTRA = new Extra<google.Topic>('pubsub', google.Topic);
const OVERTAKEN = new WherryError('UNAVAILABLE', 'The topic changed meanwhile. Try again.');
const UPDATE_ATTEMPTS = 5;

const SETTERS: Setters<google.Topic, Topic> = {
  labels(wanted, draft) {
    const labels = checkedLabels(wanted.labels);
    draft.extras = TOPIC_EXTRA.write(draft, new google.Topic({ labels }));
  },
  message_retention_duration({ messageRetentionDuration: duration }, draft) {
    draft.retentionMs = duration
      ? durationInRange('message_retention_duration', duration, GOOGLE_LIMITS.retentionMs)
      : 0;
  },
  // It needs the schema's record, and so is set apart.
  schema_settings: () => {},
  kms_key_name: (wanted) => refuseCloudField('kms_key_name', wanted.kmsKeyName),
  message_storage_policy: (wanted) =>
    refuseCloudField('message_storage_policy', wanted.messageStoragePolicy),
  ingestion_data_source_settings: (wanted) =>
    refuseCloudField('ingestion_data_source_settings', wanted.ingestionDataSourceSettings?.source),
  message_transforms: (wanted) =>
    refuseCloudField('message_transforms', wanted.messageTransforms.length),
};

type TopicRpcs = Exclude<Extract<UnaryName, `${string}Topic${string}`>, 'ListTopicSnapshots'>;

export function topicHandlers(system: Broker): Handlers<TopicRpcs> {
  return {
    async CreateTopic(wanted, { broker }) {
      const draft = new Topic(parseNewName('topics', wanted.name));
      refuseCloudField('tags', Object.keys(wanted.tags).length);
      for (const set of Object.values(SETTERS)) set(wanted, draft);
      draft.schema = await linked(broker, wanted.schemaSettings);
      const { resource, created } = await broker.createTopic(draft, { ifExists: 'keep' });
      if (!created) throw alreadyExists(wanted.name);
      return describe(resource, system);
    },

    async GetTopic({ topic }, { broker }) {
      return describe(await broker.getTopic(parseName('topics', topic)), system);
    },

    async UpdateTopic(request, { broker }) {
      return describe(await update(broker, request), system);
    },

    async DeleteTopic({ topic }, { broker }) {
      await broker.deleteTopic(parseName('topics', topic));
      return new google.Empty();
    },

    async ListTopics(request, { broker }) {
      const page = await broker.listTopics(parseProject(request.project), pageOptions(request));
      const topics = await Promise.all(page.items.map((topic) => describe(topic, system)));
      return new google.ListTopicsResponse({ topics, nextPageToken: tokenOf(page.next) });
    },

    async ListTopicSubscriptions(request, { broker }) {
      const topic = parseName('topics', request.topic);
      await broker.getTopic(topic);
      const names = (await broker.listBindings({ topic }, { cached: true }))
        .filter((binding) => binding.subscription !== '')
        .map(({ targetNamespace, subscription: name }) =>
          formatName('subscriptions', { namespace: targetNamespace || topic.namespace, name }),
        );
      const { items: subscriptions, next } = pageOfNames(names, request);
      return new google.ListTopicSubscriptionsResponse({
        subscriptions,
        nextPageToken: tokenOf(next),
      });
    },
  };
}

/** Checks the settings with the caller's rights. */
async function linked(
  broker: Broker,
  settings: google.SchemaSettings | null,
): Promise<TopicSchema | null> {
  if (settings?.schema)
    return toTopicSchema(settings, await readSchema(broker, parseName('schemas', settings.schema)));
  if (settings?.encoding || settings?.firstRevisionId || settings?.lastRevisionId)
    throw invalid('schema_settings needs a schema.');
  return null;
}

async function update(broker: Broker, request: google.UpdateTopicRequest): Promise<Topic> {
  const wanted = required('topic', request.topic);
  const ref = parseName('topics', wanted.name);
  const mask = new Mask(SETTERS, request.updateMask);
  const revised = (current: Topic, schema = current.schema): Topic => {
    const draft = new Topic({ ...current });
    draft.schema = schema;
    mask.apply(wanted, draft);
    return draft;
  };
  if (!mask.touches('schema_settings'))
    return broker.updateTopic(ref, (current) => revised(current));

  const settingsFor = (topic: Topic): google.SchemaSettings =>
    mask.merge(wanted, new google.Topic({ schemaSettings: toSchemaSettings(topic) }))
      .schemaSettings ?? new google.SchemaSettings();
  for (let attempt = 1; ; attempt++) {
    const checked = settingsFor(await broker.getTopic(ref));
    const schema = await linked(broker, checked);
    try {
      return await broker.updateTopic(ref, (current) => {
        if (!sameMessage(google.SchemaSettings, checked, settingsFor(current))) throw OVERTAKEN;
        return revised(current, schema);
      });
    } catch (error) {
      if (error !== OVERTAKEN || attempt === UPDATE_ATTEMPTS) throw error;
    }
  }
}

async function describe(topic: Topic, system: Broker): Promise<google.Topic> {
  return new google.Topic({
    name: formatName('topics', topic),
    labels: TOPIC_EXTRA.read(topic).labels,
    schemaSettings: await describeSchema(system, topic),
    messageRetentionDuration: topic.retentionMs > 0 ? toDuration(topic.retentionMs) : null,
  });
}
