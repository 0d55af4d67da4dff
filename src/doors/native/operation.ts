import type { IConversionOptions } from 'protobufjs';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import type { Ref } from '../../model/names.js';
import type { Codec } from '../../model/native.js';

export interface MessageType<Value> extends Codec<Value> {
  toObject(value: Value, options: IConversionOptions): object;
}

/** A unary call, whatever carries it. The signal says that the caller or the node is going. */
export interface Operation<Request = unknown, Response = unknown> {
  readonly request: MessageType<Request>;
  readonly response: MessageType<Response>;
  handle(broker: Broker, request: Request, signal: AbortSignal): Promise<Response>;
}

export type Operations = Readonly<Record<string, Operation>>;

/** The handler gives the response's fields, or nothing if it has none. */
export function operation<Request, Response>(
  request: MessageType<NoInfer<Request>> & (new () => Request),
  response: MessageType<NoInfer<Response>> & (new (fields?: never) => Response),
  handle: (
    broker: Broker,
    request: Request,
    signal: AbortSignal,
  ) => Promise<NoInfer<Partial<Response>> | void>,
): Operation<Request, Response> {
  return {
    request,
    response,
    handle: async (...call) => new response((await handle(...call)) as never),
  };
}

export function refOf(broker: Broker, namespace: string, name: string): Ref {
  return { namespace: namespace || broker.homeNamespace, name };
}

/** Fills in the namespace of a resource that came in a request. */
export function located<Resource extends { namespace: string }>(
  resource: Resource | null,
  field: string,
  namespace: string,
): Resource {
  if (resource === null) throw invalid(field, `The request needs its ${field} field.`);
  resource.namespace ||= namespace;
  return resource;
}

export function invalid(field: string, message: string): WherryError {
  return new WherryError('INVALID', message, { field });
}
