import type { Broker, Credentials, Gateway } from '../../../model/broker.js';
import { hasCode } from '../../../model/errors.js';
import { AwsError } from '../errors.js';
import type { Exchange } from './exchange.js';
import { checkSignature } from './signature.js';

/** An open node never asks for the signature to be checked, and so spends nothing on it. */
export async function authenticate(
  gateway: Gateway,
  { request, signature }: Exchange,
  body: Buffer,
): Promise<Broker> {
  let refusal: AwsError | undefined;
  const credentials: Credentials = signature
    ? {
        kind: 'signature',
        keyId: signature.keyId,
        verify(secret) {
          refusal = checkSignature(signature, request, body, secret, Date.now());
          return refusal === undefined;
        },
      }
    : { kind: 'none' };
  try {
    const address = `${request.socket.remoteAddress}:${request.socket.remotePort}`;
    return await gateway.connect({ door: 'sqs', address, credentials });
  } catch (error) {
    if (!hasCode(error, 'UNAUTHENTICATED')) throw error;
    if (signature) throw refusal ?? error;
    throw new AwsError(
      request.headers.authorization ? 'IncompleteSignature' : 'MissingAuthenticationToken',
      'The request needs an Authorization header of Signature Version 4.',
    );
  }
}
