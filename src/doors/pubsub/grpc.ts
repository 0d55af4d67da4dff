import { type handleUnaryCall, Metadata, type StatusObject } from '@grpc/grpc-js';
import { Any, ErrorInfo, RPCS, Status } from '#gen/google';
import { asIs, written } from '../../model/native.js';
import type { Door, DoorContext } from '../../net/door.js';
import { clientInfoOf } from '../../net/grpc/calls.js';
import type { DuplexCall } from '../../net/grpc/duplex-call.js';
import { type Caller, DOOR_NAME, ERROR_INFO_TYPE, type UnaryName } from './calls.js';
import type { Dispatcher } from './dispatcher.js';
import { type PubSubError, toPubSubError } from './errors.js';
import { PullStream } from './streaming-pull.js';

/** The door decodes for itself, so that a malformed request gets INVALID_ARGUMENT. */
export function grpcServices(
  context: DoorContext,
  dispatcher: Dispatcher,
): Pick<Door, 'registerGrpc' | 'grpcStreams'> {
  const { StreamingPull, ...unary } = RPCS;
  return {
    registerGrpc(server) {
      for (const [name, { path }] of Object.entries(unary))
        server.register(path, unaryHandler(dispatcher, name as UnaryName), asIs, asIs, 'unary');
    },
    grpcStreams: {
      [StreamingPull.path](call: DuplexCall) {
        dispatcher
          .untilStopped((controller) => serveStream(context, call, controller))
          .catch((error: unknown) =>
            call.sendStatus(toStatus(toPubSubError(error, context.logger))),
          );
      },
    },
  };
}

function unaryHandler(dispatcher: Dispatcher, name: UnaryName): handleUnaryCall<Buffer, Buffer> {
  return (call, respond) => {
    const caller: Caller = {
      client: clientInfoOf(call, DOOR_NAME),
      userAgent: String(call.metadata.get('user-agent')[0] ?? ''),
      onAbandoned: (listener) => (call.cancelled ? listener() : call.once('cancelled', listener)),
    };
    dispatcher
      .call(name, () => call.request, caller)
      .then(
        (response) => respond(null, response),
        (error: PubSubError) => respond(toStatus(error)),
      );
  };
}

async function serveStream(
  { gateway, logger }: DoorContext,
  call: DuplexCall,
  controller: AbortController,
): Promise<void> {
  const broker = await gateway.connect({
    ...clientInfoOf(call, DOOR_NAME),
    onDropped: (reason) => controller.abort(reason),
  });
  await new PullStream(call, broker, logger).serve(controller.signal);
  await broker.close();
}

/** Python's client takes a failed ack for done unless this trailer repeats the call's status exactly. */
function toStatus({ code, message, info }: PubSubError): StatusObject {
  const details = info
    ? [new Any({ type_url: ERROR_INFO_TYPE, value: ErrorInfo.encode(info).finish() })]
    : [];
  const metadata = new Metadata();
  metadata.set('grpc-status-details-bin', written(Status.encode({ code, message, details })));
  return { code, details: message, metadata };
}
