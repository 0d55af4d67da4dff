import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Broker, Credentials } from '../../../model/broker.js';
import { tryParse } from '../../../model/errors.js';
import { MIB } from '../../../model/limits.js';
import type { DoorContext } from '../../../net/door.js';
import { requestCredentials } from '../../../net/http/credentials.js';
import { isFromStranger } from '../../../net/http/origins.js';
import { readBody } from '../../../net/http/request-body.js';
import { checkJsonSize } from '../../../net/limits/decoding.js';
import { recordOf } from '../core/users.js';
import { BINDINGS } from './bindings.js';
import type { Handler } from './call.js';
import { CLUSTER } from './cluster.js';
import { CONNECTIONS } from './connections.js';
import { DEFINITIONS } from './definitions.js';
import { EXCHANGES } from './exchanges.js';
import { HEALTH } from './health.js';
import { encodeJson, withColumns } from './listing.js';
import { MESSAGES } from './messages.js';
import { PARAMETERS } from './parameters.js';
import { PERMISSIONS } from './permissions.js';
import { POLICIES } from './policies.js';
import { QUEUES } from './queues.js';
import { Rates } from './rates.js';
import { badRequest, httpErrorOf, missing, notAuthorised, Reply } from './replies.js';
import { USERS } from './users.js';
import { VHOSTS } from './vhosts.js';

const MANAGING_TAGS = ['management', 'policymaker', 'monitoring', 'administrator'];
const CHALLENGE = { 'www-authenticate': 'Basic realm="RabbitMQ Management"' };

/** Those with a word come before those with a `*` in its place. */
const ROUTES = [
  CLUSTER,
  HEALTH,
  VHOSTS,
  EXCHANGES,
  QUEUES,
  BINDINGS,
  MESSAGES,
  CONNECTIONS,
  USERS,
  PERMISSIONS,
  POLICIES,
  PARAMETERS,
  DEFINITIONS,
]
  .flatMap((routes) => Object.entries(routes))
  .sort(([a], [b]) => (a < b ? 1 : -1))
  .map(([route, handler]) => {
    const [method, path] = route.split(' ');
    return { method: method!, pattern: path!.split('/'), handler };
  });

/** Authenticates each request, and hands it to its route. */
export class Api {
  readonly #rates = new Rates();

  constructor(private readonly context: DoorContext) {}

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { context } = this;
    const [path = '', ...search] = request.url!.slice('/api/'.length).split('?');
    const query = new URLSearchParams(search.join('?'));
    const credentials = credentialsOf(request);
    let broker: Broker | undefined;
    let reply: Reply;
    try {
      const { remoteAddress, remotePort } = request.socket;
      const address = `${remoteAddress}:${remotePort}`;
      broker = await context.gateway.connect({ door: 'management', address, credentials });
      if (!recordOf(broker.account).tags.some((tag) => MANAGING_TAGS.includes(tag)))
        throw notAuthorised('Not management user');
      const user = broker.user || (credentials.kind === 'password' ? credentials.user : 'guest');
      const json = (bytesMax = MIB): Promise<unknown> => readJson(request, bytesMax);
      const header = (name: string): string | undefined => request.headersDistinct[name]?.[0];
      const call = { header, context, broker, user, query, rates: this.#rates, json };
      const result = await routeOf(request.method!, path)(call);
      reply =
        result instanceof Reply ? result : new Reply(200, withColumns(query, result) as object);
    } catch (err) {
      const { status, kind, message } = httpErrorOf(err);
      if (status === 500) context.logger.error({ err }, 'a management request failed');
      const isChallenged = status === 401 && credentials.kind === 'none';
      reply = new Reply(status, { error: kind, reason: message }, isChallenged ? CHALLENGE : {});
    } finally {
      void broker?.close();
    }
    const body = reply.body === undefined ? undefined : await encodeJson(reply.body);
    response.writeHead(reply.status, {
      ...(body && { 'content-type': 'application/json' }),
      ...(reply.status !== 204 && { 'content-length': body?.length ?? 0 }),
      'cache-control': 'no-cache',
      'x-content-type-options': 'nosniff',
      ...reply.headers,
    });
    response.end(body);
  }
}

function routeOf(method: string, path: string): Handler {
  const parts = tryParse(() => path.replace(/\/$/, '').split('/').map(decodeURIComponent));
  if (!parts) throw badRequest('The path is not percent-encoded UTF-8.');
  const fitting = ROUTES.filter(
    ({ pattern }) =>
      pattern.length === parts.length &&
      pattern.every((word, at) => word === '*' || word === parts[at]),
  );
  if (fitting.length === 0) throw missing();
  const route = fitting.find((each) => each.method === (method === 'HEAD' ? 'GET' : method));
  if (route)
    return (call) => route.handler(call, ...parts.filter((_, at) => route.pattern[at] === '*'));
  const allow = [...new Set(fitting.map((each) => each.method))].join(', ');
  return async () => new Reply(405, undefined, { allow });
}

/** A browser that has been given a password sends it for any site's page, so there it does not count. */
function credentialsOf(request: IncomingMessage): Credentials {
  const [, basic] = /^Basic +(\S+)/i.exec(request.headers.authorization ?? '') ?? [];
  if (basic === undefined || isFromStranger(request)) return requestCredentials(request);
  const [user = '', ...rest] = Buffer.from(basic, 'base64').toString().split(':');
  return { kind: 'password', user, password: rest.join(':') };
}

async function readJson(request: IncomingMessage, bytesMax: number): Promise<unknown> {
  let body = await readBody(request, bytesMax);
  const type = request.headers['content-type'] ?? '';
  if (type.startsWith('multipart/form-data')) {
    const form = new Response(body, { headers: { 'content-type': type } }).formData();
    const file = (await form.catch(() => undefined))?.get('file');
    if (!file) throw badRequest('The form has no field "file".');
    body = Buffer.from(await new Response(file).arrayBuffer());
  }
  checkJsonSize(body);
  const text = tryParse(() => new TextDecoder('utf-8', { fatal: true }).decode(body));
  if (text === undefined) throw badRequest('The body is not UTF-8 text. Save it as UTF-8.');
  const value: unknown = tryParse(() => JSON.parse(text.trim() || '{}'));
  if (value === undefined) throw badRequest('not_json');
  return value;
}
