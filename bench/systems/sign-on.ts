import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { connect } from '../../src/client/index.js';
import { HOST, type System } from './system.js';
import { type RunningWherry, wherry } from './wherry.js';

const NAME = 'bench';
const ALGORITHM = 'RS256';

export interface SignedOn extends RunningWherry {
  /** The issuer's, for a user with every right. */
  readonly token: string;
}

/** A cluster that takes an issuer's tokens. Its clients use no TLS, which has a case of its own. */
export const signOn: System<SignedOn> = {
  name: 'wherry',
  async start(options) {
    const { exportJWK, generateKeyPair, SignJWT } = await import('jose');
    const { privateKey, publicKey } = await generateKeyPair(ALGORITHM);
    const keys = [await exportJWK(publicKey)];
    // One document serves as the issuer's description and as its set of keys.
    const server = createServer((_, response) =>
      response.end(JSON.stringify({ issuer, jwks_uri: issuer, keys })),
    );
    await once(server.listen(0, HOST).unref(), 'listening');
    const issuer = `http://${HOST}:${(server.address() as AddressInfo).port}`;
    const settings = { oidcIssuer: issuer, oidcAudience: NAME, allowPlaintext: true };
    const cluster = await wherry({ secure: true, settings }).start(options);
    const admin = await connect(cluster.local.addresses, cluster.local.clientOptions);
    await admin.users.set(NAME, { permissions: [{ namespace: 'default', rights: ['admin'] }] });
    await admin.users.addCredential(NAME, { kind: 'oidc', id: `sub=${NAME}` });
    await admin.close();
    const token = await new SignJWT({ iss: issuer, aud: NAME, sub: NAME })
      .setProtectedHeader({ alg: ALGORITHM })
      .setExpirationTime('1h')
      .sign(privateKey);
    return Object.assign(cluster, { token });
  },
};
