// The REST form of the API, derived from the HTTP rules in Google's protos.
import protojson from 'protobufjs/ext/protojson.js';
import protobuf, { type Type } from 'protobufjs/light.js';
import { RPCS } from '#gen/google';
import descriptors from '#gen/google-descriptors';
import { WherryError } from '../../../model/errors.js';
import type { Caller } from '../calls.js';
import type { Dispatcher } from '../dispatcher.js';
import { checkJsonSize } from '../../../net/limits/decoding.js';
import { invalid, quoted } from '../errors.js';
import { reasonOf } from '../../schema/compile.js';
import { createRoutes, type Route } from './routes.js';

type Json = Record<string, unknown>;

/** What Google's clients and tools add to any call. */
const SYSTEM_PARAMETER = /^(?:\$.*|alt|fields|key|prettyPrint|quotaUser)$/;

export class Transcoder {
  private readonly root = protobuf.Root.fromJSON(descriptors);
  private readonly routes = createRoutes();

  constructor(private readonly dispatcher: Dispatcher) {}

  /** Gives the response's JSON. */
  async call(verb: string, url: URL, body: () => Buffer, caller: Caller): Promise<string> {
    const route = this.routes.find((r) => r.verb === verb && r.pattern.test(url.pathname));
    if (!route) {
      throw new WherryError('NOT_FOUND', `Pub/Sub has no method ${verb} ${quoted(url.pathname)}.`);
    }
    const { requestType, responseType } = RPCS[route.name];
    const request = (): Uint8Array =>
      encodeRequest(this.root.lookupType(requestType), route, url, body());
    const response = await this.dispatcher.call(route.name, request, caller);
    const type = this.root.lookupType(responseType);
    return protojson.toJsonString(type, type.decode(response));
  }
}

function encodeRequest(type: Type, route: Route, url: URL, body: Buffer): Uint8Array {
  checkJsonSize(body);
  try {
    const parts: Json[] = [];
    const text = new TextDecoder('utf-8', { fatal: true }).decode(body).trim();
    if (route.body !== '' && text !== '') {
      const json = JSON.parse(text);
      // Node's client sends a mask's paths in snake case, which JSON's rules do not allow.
      if (typeof json?.updateMask === 'string')
        json.updateMask = protobuf.util.camelCase(json.updateMask);
      parts.push(route.body === '*' ? json : { [route.body]: json });
    }
    for (const [path, value] of url.searchParams) {
      if (!SYSTEM_PARAMETER.test(path)) parts.push(fieldAt(type, path, value));
    }
    const variable = route.pattern.exec(url.pathname)?.[1] ?? '';
    parts.push(fieldAt(type, route.field, decodeURIComponent(variable)));
    // Protobuf merges messages that are joined end to end, and the last value of a field wins.
    return Buffer.concat(parts.map((part) => type.encode(protojson.fromJson(type, part)).finish()));
  } catch (error) {
    throw invalid(`Invalid request: ${reasonOf(error)}`);
  }
}

/** The JSON of a message that has only the field at a dotted path. */
function fieldAt(type: Type, path: string, text: string): Json {
  const [name = '', ...rest] = path.split('.');
  const field = type.fieldsArray.find((f) => f.name === name || f.protoName === name);
  if (!field) throw new Error(`unknown parameter ${quoted(name)}`);
  const inner = field.resolve().resolvedType;
  if (rest.length > 0) {
    if (!(inner instanceof protobuf.Type)) throw new Error(`${field.name} has no fields`);
    return { [field.name]: fieldAt(inner, rest.join('.'), text) };
  }
  let value: unknown = text;
  if (field.type === 'bool' && /^(?:true|false)$/.test(text)) value = text === 'true';
  if (inner instanceof protobuf.Enum && /^\d+$/.test(text)) value = Number(text);
  if (inner?.name === 'FieldMask') value = protobuf.util.camelCase(text);
  return { [field.name]: field.repeated ? [value] : value };
}
