import type { IConversionOptions } from 'protobufjs';
import * as api from '#gen/api';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import type { Ref } from '../../model/names.js';
import type { Api, Codec, Method } from '../../model/native.js';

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

type Handlers = {
  readonly [Name in Method]?: (
    broker: Broker,
    request: InstanceType<Api[`${Name}Request`]>,
    signal: AbortSignal,
  ) => Promise<Partial<InstanceType<Api[`${Name}Response`]>> | void>;
};

/** By method. A handler gives the response's fields, or nothing if it has none. */
export function operations(handlers: Handlers): Operations {
  const all: Record<string, Operation> = {};
  for (const [name, handler] of Object.entries(handlers)) {
    const response = Reflect.get(api, `${name}Response`);
    all[name] = {
      request: Reflect.get(api, `${name}Request`),
      response,
      handle: async (broker, request, signal) =>
        new response(await handler(broker, request as never, signal)),
    };
  }
  return all;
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
