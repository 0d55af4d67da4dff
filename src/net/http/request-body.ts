import type { IncomingMessage } from 'node:http';
import { WherryError } from '../../model/errors.js';

/** The server counts the body against the node's inbound budget. */
export function readBody(request: IncomingMessage, bytesMax: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const fail = (error: WherryError): void => {
      // The rest is read into nothing, so that a client that is still writing gets the answer.
      request.off('data', take).resume();
      chunks.length = 0;
      reject(error);
    };
    const refuse = (): void =>
      fail(new WherryError('TOO_LARGE', `The request is over the limit of ${bytesMax} bytes.`));
    const cutShort = (): void => fail(new WherryError('INVALID', 'The request was cut short.'));
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      if ((bytes += chunk.length) > bytesMax) refuse();
    };
    if (request.destroyed) return cutShort();
    if (Number(request.headers['content-length']) > bytesMax) return refuse();
    request.on('data', take).on('error', cutShort);
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
  });
}
