import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Driver } from '../driver.js';
import { HOST } from '../systems/system.js';
import { sdk } from './sdk.js';

/** An HTTP endpoint that answers after `delayMs`. */
export async function listen(
  delayMs: number,
  receive: (body: Buffer) => void,
  fail: (error: unknown) => void,
): Promise<{ url: string; close(): void }> {
  const server = createServer((request, response) => {
    buffer(request).then((body) => {
      receive(body);
      if (delayMs > 0) setTimeout(() => response.end(), delayMs);
      else response.end();
    }, fail);
  });
  await once(server.listen(0, HOST), 'listening');
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}/`,
    close: () => server.close().closeAllConnections(),
  };
}

/** The broker pushes to that endpoint. */
export function push(delayMs: number): Driver {
  return async (context) => {
    let receive: (body: Buffer) => void;
    const endpoint = await listen(
      delayMs,
      (body) => receive(body),
      (error) => context.fail(error),
    );
    const session = await sdk({ subscription: { push: { url: endpoint.url, format: 'raw' } } })(
      context,
    );
    return {
      ...session,
      async consume(to) {
        receive = to;
      },
      async close() {
        await session.close();
        endpoint.close();
      },
    };
  };
}
