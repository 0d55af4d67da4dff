import type { handleServerStreamingCall, handleUnaryCall } from '@grpc/grpc-js';
import { BackupResponse, PingResponse } from '#gen/api';
import type { Broker } from '../../model/broker.js';
import type { ClusterControl } from '../../model/cluster.js';
import { FEATURE_LEVEL } from '../../model/feature-level.js';
import { asIs, methodPath, written } from '../../model/native.js';
import type { ServiceName } from '../../model/native.js';
import type { Door, DoorContext } from '../../net/door.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import { toServiceError } from '../../net/grpc/calls.js';
import type { DuplexCall } from '../../net/grpc/duplex-call.js';
import { ConsumeStream } from './consume-stream.js';
import { addHealth } from './health.js';
import type { Operation } from './operation.js';
import { OPERATIONS } from './operations/index.js';
import { type Publishers, PublishStream } from './publish-stream.js';
import { addReflection } from './reflection.js';
import { CallScopes } from './call-scopes.js';

type Handler = handleUnaryCall<Buffer, Buffer> | handleServerStreamingCall<Buffer, Buffer>;

/** The native API. */
export function createGrpcDoor(context: DoorContext): Door {
  const scopes = new CallScopes(context);
  const { cluster } = context.system;
  const publishers: Publishers = { waiting: 0 };
  return {
    registerGrpc(server) {
      // Handlers take and give bytes, so that a request that does not decode gets a clear error.
      const add = (service: ServiceName, method: string, type: string, handler: Handler): void => {
        server.register(methodPath(service, method), handler, asIs, asIs, type);
      };
      for (const service of Object.keys(OPERATIONS) as ServiceName[]) {
        for (const [method, operation] of Object.entries(OPERATIONS[service])) {
          add(service, method, 'unary', serveOperation(scopes, operation));
        }
      }
      add('BrokerService', 'Ping', 'unary', servePing(scopes, cluster));
      add('ClusterService', 'Backup', 'serverStream', serveBackup(scopes));
      addHealth(server, cluster, scopes);
      addReflection(server);
    },
    grpcStreams: {
      [methodPath('BrokerService', 'PublishStream')]: (call) =>
        serveStream(scopes, call, (broker) => new PublishStream(call, broker, publishers)),
      [methodPath('BrokerService', 'Consume')]: (call) =>
        serveStream(scopes, call, (broker) => new ConsumeStream(call, broker)),
    },
    close: () => scopes.close(),
  };
}

function unary(
  respond: (call: Parameters<handleUnaryCall<Buffer, Buffer>>[0]) => Promise<Buffer>,
): handleUnaryCall<Buffer, Buffer> {
  return (call, answer) => {
    respond(call).then(
      (response) => answer(null, response),
      (error: unknown) => answer(toServiceError(error)),
    );
  };
}

function serveOperation(scopes: CallScopes, operation: Operation): handleUnaryCall<Buffer, Buffer> {
  return unary((call) =>
    scopes.run(call, async (broker, signal) => {
      const request = decodeRequest(operation.request, call.request);
      return written(operation.response.encode(await operation.handle(broker, request, signal)));
    }),
  );
}

function servePing(scopes: CallScopes, cluster: ClusterControl): handleUnaryCall<Buffer, Buffer> {
  return unary(async () => {
    scopes.checkOpen();
    const { clusterId, node, leader, term, shards } = await cluster.status({ brief: true });
    const pong = { clusterId, node, leader, term, supportedLevel: FEATURE_LEVEL };
    return written(PingResponse.encode({ shards: shards.length, ...pong }));
  });
}

function serveStream(
  scopes: CallScopes,
  call: DuplexCall,
  open: (broker: Broker) => PublishStream | ConsumeStream,
): void {
  scopes
    .run(call, (broker, signal) => open(broker).serve(signal), true)
    .catch((error: unknown) => call.sendStatus(toServiceError(error)));
}

function serveBackup(scopes: CallScopes): handleServerStreamingCall<Buffer, Buffer> {
  return (call) => {
    scopes
      .run(call, async (broker, signal) => {
        let proceed: (() => void) | undefined;
        signal.addEventListener('abort', () => proceed?.());
        for await (const chunk of broker.cluster.backup()) {
          signal.throwIfAborted();
          // One at a time, since what waits in the call's own buffer is counted nowhere.
          await new Promise<void>((resolve) => {
            proceed = resolve;
            call.write(written(BackupResponse.encode({ chunk })), resolve);
          });
          signal.throwIfAborted();
        }
        call.end();
      })
      .catch((error: unknown) => call.emit('error', toServiceError(error)));
  };
}
