import { setTimeout as sleep } from 'node:timers/promises';
import type { Door, DoorContext } from '../../net/door.js';
import { Dispatcher } from './dispatcher.js';
import { grpcServices } from './grpc.js';
import { iamHandlers } from './iam.js';
import { publishHandler } from './publish.js';
import { pullHandler } from './pull.js';
import { PUSH_FORMAT } from './push/config.js';
import { createPushFormat } from './push/format.js';
import { TokenIssuer } from './push/tokens.js';
import { HttpApi } from './rest/http.js';
import { schemaHandlers } from './schemas.js';
import { settleHandlers } from './settle.js';
import { snapshotHandlers } from './snapshots.js';
import { subscriptionHandlers } from './subscriptions.js';
import { topicHandlers } from './topics.js';

/** A client that has stopped reading must not keep a node from stopping. */
const DRAIN_MS = 5000;

/** Google Cloud Pub/Sub v1, over gRPC and REST. */
export function createPubSubDoor(context: DoorContext): Door {
  const issuer = new TokenIssuer(context.system);
  const dispatcher = new Dispatcher(context, {
    ...topicHandlers(context.system),
    ...publishHandler(),
    ...subscriptionHandlers,
    ...pullHandler,
    ...settleHandlers,
    ...snapshotHandlers,
    ...schemaHandlers,
    ...iamHandlers,
  });
  const http = new HttpApi(dispatcher, issuer, context.logger);
  return {
    ...grpcServices(context, dispatcher),
    handleHttp: (request, response) => http.handle(request, response),
    pushFormats: { [PUSH_FORMAT]: createPushFormat(issuer) },
    close: () => Promise.race([dispatcher.close(), sleep(DRAIN_MS, undefined, { ref: false })]),
  };
}
