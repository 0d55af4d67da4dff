import type { Door, DoorContext } from '../../net/door.js';
import { fileAt, serveFile } from './files.js';
import type { JsonApi } from './json-api.js';

const CALL_PATH = /^\/api\/(.*)/;

/** The web console's files, and the native API as JSON. Neither is loaded until it is asked for. */
export function createConsoleDoor(context: DoorContext): Door {
  let api: Promise<JsonApi> | undefined;
  return {
    handleHttp(request, response) {
      // Spares the other doors' requests the parsing.
      if (request.method === 'POST' && !request.url?.includes('/api/')) return false;
      const url = URL.parse(request.url ?? '', 'http://host');
      if (url === null || url.searchParams.has('Action')) return false;
      const fail = (err: unknown): void => {
        context.logger.error({ err }, 'A console request failed');
        response.writeHead(500).end("Internal error: see the node's log.\n");
      };
      const call = CALL_PATH.exec(url.pathname)?.[1];
      if (call !== undefined) {
        api ??= import('./json-api.js').then((module) => new module.JsonApi(context));
        api.then((loaded) => loaded.serve(call, request, response)).catch(fail);
        return true;
      }
      const file = fileAt(url.pathname);
      if (file === undefined || !['GET', 'HEAD'].includes(request.method ?? '')) return false;
      serveFile(file, response).catch(fail);
      return true;
    },
    close: async () => (await api)?.close(),
  };
}
