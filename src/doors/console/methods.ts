import { readFileSync } from 'node:fs';
import protojson from 'protobufjs/ext/protojson.js';
import protobuf from 'protobufjs/light.js';
import type { Broker } from '../../model/broker.js';
import { messageOf, WherryError } from '../../model/errors.js';
import { checkJsonSize } from '../../net/limits/decoding.js';
import { OPERATIONS } from '../native/operations/index.js';

/** Takes a request's JSON and gives the response's. */
export type Method = (broker: Broker, body: Buffer, signal: AbortSignal) => Promise<object>;

const RESPONSE_FORM = { defaults: true, enums: String, bytes: String };
const REASON_CHARS = 500;

/** The native API's unary calls, by `Service/Method`. */
export function loadMethods(): ReadonlyMap<string, Method> {
  const schema = readFileSync(new URL('api.json', import.meta.resolve('#gen/api')), 'utf8');
  const root = protobuf.Root.fromJSON(JSON.parse(schema));
  const methods = new Map<string, Method>();
  for (const [service, operations] of Object.entries(OPERATIONS)) {
    for (const [name, operation] of Object.entries(operations)) {
      const type = root.lookupType(`wherry.v1.${name}Request`);
      methods.set(`${service}/${name}`, async (broker, body, signal) => {
        const request = operation.request.decode(toProtobuf(type, body));
        const response = await operation.handle(broker, request, signal);
        return operation.response.toObject(response, RESPONSE_FORM);
      });
    }
  }
  return methods;
}

/** The generated `fromObject` would guess at a wrong type, and pass over a misspelt field. */
function toProtobuf(type: protobuf.Type, body: Buffer): Uint8Array {
  checkJsonSize(body);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(body);
    return type.encode(protojson.fromJson(type, JSON.parse(text.trim() || '{}'))).finish();
  } catch (error) {
    const reason = messageOf(error).slice(0, REASON_CHARS);
    throw new WherryError('INVALID', `The body is not a ${type.name} in JSON: ${reason}`);
  }
}
