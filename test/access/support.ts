import { readFileSync } from 'node:fs';
import { Client as GrpcClient, credentials, Metadata } from '@grpc/grpc-js';
import { loadFileDescriptorSetFromBuffer } from '@grpc/proto-loader';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import * as api from '#gen/api';
import type { ClusterOptions } from '../../cluster/index.js';
import {
  type Client,
  connect,
  type Permission,
  type TenantLimits,
} from '../../src/client/index.js';
import { FAILURE_TRAILER } from '../../src/model/native.js';
import { uniqueName, useCluster } from '../support/index.js';
import type { Login } from './door-clients.js';

export const WAIT = { timeout: 30_000, interval: 50 };

/** Every call of the public protos, by method name. */
export const METHODS: Record<string, { path: string }> = Object.fromEntries(
  Object.entries(loadFileDescriptorSetFromBuffer(readFileSync('gen/api.binpb')))
    .filter(([name]) => name.endsWith('Service'))
    .flatMap(([, service]) => Object.entries(service)),
);

export async function expectCode(promise: Promise<unknown>, code: string) {
  await expect(promise).rejects.toMatchObject({ code });
}

export function encodeRequest(method: string, request: object): Buffer {
  const type = Reflect.get(api, `${method}Request`);
  return type.encode(type.fromObject(request)).finish();
}

/** A cluster with TLS and authentication, its administrator, and ways to make and be users. */
export async function useSecured(options: ClusterOptions = {}) {
  const cluster = await useCluster({ nodes: 1, secure: true, ...options });
  const { ca } = cluster.secrets!;
  const grpc = new GrpcClient(
    `localhost:${cluster.nodes[0].ports.grpc}`,
    credentials.createSsl(Buffer.from(ca)),
  );
  const secured = {
    cluster,
    ca,
    admin: undefined as unknown as Client,
    async user(...permissions: Permission[]) {
      const name = uniqueName('user');
      await secured.admin.users.set(name, {
        permissions,
        homeNamespace: permissions[0]?.namespace.replace('*', 'default'),
      });
      const { secret: token, id } = await secured.admin.users.addCredential(name);
      return { name, token, id };
    },
    /** A user of a new namespace that has subscription q, with a credential of each kind. */
    async tenant(limits?: TenantLimits, namespace = uniqueName('shop')): Promise<Login> {
      const { users } = secured.admin;
      const name = uniqueName('user');
      await secured.admin.inNamespace(namespace).createSubscription('q');
      const permissions: Permission[] = [{ namespace, name: '*', rights: ['admin'] }];
      await users.set(name, { homeNamespace: namespace, permissions, limits });
      const { secret: token } = await users.addCredential(name);
      const key = await users.addCredential(name, { kind: 'access-key' });
      const secrets = { token, password: token, accessKeyId: key.id, secretAccessKey: key.secret };
      return { node: cluster.nodes[0], ca, namespace, name, ...secrets };
    },
    async connect(token: string | undefined, more = {}) {
      const client = await connect(cluster.addresses, { tls: { ca }, token, ...more });
      onTestFinished(() => client.close({ timeoutMs: 0 }));
      return client;
    },
    async as(...permissions: Permission[]) {
      return secured.connect((await secured.user(...permissions)).token);
    },
    /** Sends one request to a method of any kind, and gives 'OK' or the code of its failure. */
    call(method: string, request: Buffer, token?: string, deadlineMs = 30_000) {
      const metadata = new Metadata();
      if (token) metadata.set('authorization', `Bearer ${token}`);
      const asIs = (bytes: Buffer) => bytes;
      const deadline = Date.now() + deadlineMs;
      const stream = grpc.makeBidiStreamRequest(METHODS[method].path, asIs, asIs, metadata, {
        deadline,
      });
      let failure: api.Failure | null | undefined;
      stream.on('error', () => {}).end(request);
      stream.on('data', (bytes) => {
        if (method === 'PublishStream')
          failure ??= api.PublishStreamResponse.decode(bytes).outcomes.find(
            (each) => each.failure,
          )?.failure;
      });
      return new Promise<{ code: string; message: string }>((resolve) => {
        stream.on('status', ({ code, details, metadata: trailers }) => {
          const [trailer] = trailers.get(FAILURE_TRAILER);
          if (trailer) failure = api.Failure.decode(trailer as Buffer);
          setImmediate(() =>
            resolve(failure ?? { code: code === 0 ? 'OK' : `status ${code}`, message: details }),
          );
        });
      });
    },
  };
  beforeAll(async () => {
    secured.admin = await connect(cluster.addresses, cluster.clientOptions);
  });
  afterAll(async () => {
    grpc.close();
    await secured.admin?.close({ timeoutMs: 0 });
  });
  return secured;
}
