import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Logger } from 'pino';
import { digestOf } from '../access/index.js';
import { type HttpHandler, respond } from '../net/http/server.js';
import type { Metrics } from './metrics.js';
import type { Readiness } from '../net/ports.js';
import type { SecretFiles } from '../net/tls/secret-files.js';

/** Each scrape holds the figures of every subscription. */
const MAX_SCRAPES = 8;

/** A full disk stops publishers, but consumers must still reach the node to drain it. */
export type ReadinessFor = (use: 'publish' | 'consume') => Readiness;

/** What the metrics port serves. */
export class Monitor implements HttpHandler {
  #scrapes = 0;

  constructor(
    private readonly metrics: Metrics,
    private readonly readiness: ReadinessFor,
    private readonly secrets: SecretFiles,
    private readonly logger: Logger,
  ) {}

  handleHttp(request: IncomingMessage, response: ServerResponse): boolean {
    const [path, query] = request.url?.split('?') ?? [];
    switch (path) {
      case '/healthz':
        respond(response, 200, 'ok\n');
        return true;
      case '/readyz': {
        const consuming = new URLSearchParams(query).get('for') === 'consume';
        const readiness = this.readiness(consuming ? 'consume' : 'publish');
        const body = `${JSON.stringify(readiness)}\n`;
        respond(response, readiness.ready ? 200 : 503, body, 'application/json');
        return true;
      }
      case '/metrics':
        if (!this.#mayScrape(request)) {
          response.setHeader('www-authenticate', 'Bearer');
          respond(response, 401, 'Send the metrics token or the admin token as a bearer token.\n');
        } else if (this.#scrapes < MAX_SCRAPES) void this.#scrape(response);
        else respond(response, 503, `${MAX_SCRAPES} scrapes are under way already.\n`);
        return true;
      default:
        return false;
    }
  }

  /** Metrics name every subscription of every namespace. */
  #mayScrape({ headers }: IncomingMessage): boolean {
    const { adminTokens, metricsTokens } = this.secrets;
    const tokens = [...(adminTokens?.value ?? []), ...(metricsTokens?.value ?? [])];
    const given = digestOf(headers.authorization?.replace(/^Bearer +/i, '') ?? '');
    return tokens.length === 0 || tokens.some((token) => digestOf(token) === given);
  }

  async #scrape(response: ServerResponse): Promise<void> {
    this.#scrapes++;
    response.setTimeout(60_000).writeHead(200, { 'content-type': this.metrics.contentType });
    try {
      await pipeline(this.metrics.render(), response);
    } catch (err) {
      this.logger.warn({ err }, 'a scrape did not finish');
    } finally {
      this.#scrapes--;
    }
  }
}
