import { Readable } from 'node:stream';
import { BackupResponse } from '#gen/api';
import { hasCode, WherryError } from '../model/errors.js';
import { methodPath } from '../model/native.js';
import { clusterInfo } from './info.js';
import type { Caller, Request, Response } from './transport/caller.js';
import type { Connection } from './transport/connection.js';
import { cancelledBy, setDeadline } from './transport/deadline.js';
import type { ClusterAdmin } from './types/client.js';

const callers = new WeakMap<ClusterAdmin, Caller>();

/** For `wherry salvage`, whose messages may have fields of any door. It is no part of the SDK. */
export function publishAsIs(
  cluster: ClusterAdmin,
  request: Request<'Publish'>,
): Promise<Response<'Publish'>> {
  return callers.get(cluster)!.call(['BrokerService', 'Publish', 'once'], request);
}

export function clusterAdmin(connection: Connection, caller: Caller): ClusterAdmin {
  const admin: ClusterAdmin = {
    async status(options) {
      return clusterInfo(await caller.call(['ClusterService', 'GetStatus', 'read'], {}, options));
    },
    async addMember(name, peerAddress, options) {
      await caller.call(['ClusterService', 'AddMember', 'once'], { name, peerAddress }, options);
    },
    async removeMember(name, options) {
      const remove = (): Promise<Response<'RemoveMember'>> =>
        caller.call(['ClusterService', 'RemoveMember', 'once'], { name }, options);
      let { draining } = await remove();
      try {
        while (draining) ({ draining } = await remove());
      } catch (error) {
        if (!hasCode(error, 'NOT_FOUND')) throw error;
      }
    },
    async transferLeader(name, options) {
      await caller.call(
        ['ClusterService', 'TransferLeader', 'once'],
        { name, shard: options?.shard },
        options,
      );
    },
    async setShards(count, options) {
      if (!Number.isInteger(count) || count < 1 || count >= 2 ** 32)
        throw new WherryError('INVALID', 'The number of shards is a whole number from 1', {
          field: 'count',
        });
      await caller.call(['ClusterService', 'SetShards', 'read'], { count }, options);
    },
    async promote({ force = false, ...options } = {}) {
      const { promotion } = await caller.call(
        ['ClusterService', 'Promote', 'repeatable'],
        { force },
        options,
      );
      const { clusterId, members, completeUntilTime, missingShards } = promotion!;
      return { clusterId, members, completeUntil: new Date(completeUntilTime), missingShards };
    },
    backup: ({ signal } = {}) => backup(connection, caller.timeoutMs, signal),
  };
  callers.set(admin, caller);
  return admin;
}

/** It is read no faster than the caller takes it, and cannot go on through another node. */
async function* backup(
  connection: Connection,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): AsyncIterable<Uint8Array> {
  if (signal?.aborted) throw cancelledBy(signal);
  const waiting = new AbortController();
  const clear = setDeadline(timeoutMs, signal, (reason) => waiting.abort(reason));
  const link = await connection.acquire(waiting.signal).finally(clear);
  const chunks = new Readable({
    objectMode: true,
    highWaterMark: 1,
    read: () => stream.resume(),
  });
  const stream = link.stream(methodPath('ClusterService', 'Backup'), {
    onFrame(frame) {
      if (!chunks.push(BackupResponse.decode(frame).chunk)) stream.pause();
    },
    onEnd: (error) => (error ? chunks.destroy(error) : chunks.push(null)),
  });
  const cancel = (): void => stream.cancel(cancelledBy(signal));
  signal?.addEventListener('abort', cancel);
  stream.write(Buffer.alloc(0));
  stream.end();
  try {
    yield* chunks;
  } finally {
    signal?.removeEventListener('abort', cancel);
    cancel();
  }
}
