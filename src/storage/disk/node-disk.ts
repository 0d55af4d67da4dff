import * as fs from 'node:fs';
import { lstat, mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { holdSpares, whenDescriptorsAllow, withSpare } from './descriptors.js';
import type { Disk, DiskFile } from './disk.js';
import { DamageError, hasErrorCode } from './errors.js';
import { lockWithLevel, openLevel } from './level.js';
import { SyncTimes } from './sync-times.js';

const DIRECTORY_MODE = 0o700;
const FILE_MODE = 0o600;
/** Copying this much into the page cache takes less time than a busy node takes to hear from the thread pool. */
const INLINE_WRITE_BYTES = 2 * 1024 * 1024;

const read = promisify(fs.read);
const writev = promisify(fs.writev);
const fsync = promisify(fs.fsync);
const fdatasync = promisify(fs.fdatasync);

class NodeFile implements DiskFile {
  protected readonly fd: number;
  readonly #path: string;
  /** Written since this file last waited for the thread pool, which gives the event loop a turn. */
  #inlineBytes = 0;
  readonly #syncTimes = new SyncTimes();

  constructor(fd: number, path: string) {
    this.fd = fd;
    this.#path = path;
  }

  size(): number {
    return fs.fstatSync(this.fd).size;
  }

  readSync(position: number, length: number): Buffer {
    const buffer = Buffer.allocUnsafe(length);
    try {
      return buffer.subarray(0, fs.readSync(this.fd, buffer, 0, length, position));
    } catch (error) {
      throw asDamage(error, this.#path);
    }
  }

  async read(position: number, length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(length);
    try {
      return buffer.subarray(0, (await read(this.fd, buffer, 0, length, position)).bytesRead);
    } catch (error) {
      throw asDamage(error, this.#path);
    }
  }

  async write(position: number, buffers: readonly Buffer[]): Promise<void> {
    let length = 0;
    for (const buffer of buffers) length += buffer.length;
    const isInline = this.#inlineBytes + length <= INLINE_WRITE_BYTES;
    this.#inlineBytes = isInline ? this.#inlineBytes + length : 0;
    const written = isInline
      ? fs.writevSync(this.fd, buffers, position)
      : (await writev(this.fd, buffers, position)).bytesWritten;
    // A disk that fills up gives a short count, and names the error only at the next write.
    if (written < length) {
      await this.write(position + written, [Buffer.concat(buffers).subarray(written)]);
    }
  }

  writeSync(position: number, bytes: Buffer): void {
    for (let done = 0; done < bytes.length;) {
      done += fs.writeSync(this.fd, bytes, done, bytes.length - done, position + done);
    }
  }

  resize(size: number): void {
    fs.ftruncateSync(this.fd, size);
  }

  async sync(): Promise<void> {
    const start = performance.now();
    this.#inlineBytes = 0;
    await fdatasync(this.fd);
    this.#syncTimes.notePooled(performance.now() - start);
  }

  get syncsQuickly(): boolean {
    return this.#syncTimes.areQuick;
  }

  syncInline(): void {
    const start = performance.now();
    fs.fdatasyncSync(this.fd);
    this.#syncTimes.noteInline(performance.now() - start);
  }

  close(): void {
    fs.closeSync(this.fd);
    holdSpares();
  }
}

class NodeDirectory extends NodeFile {
  override sync(): Promise<void> {
    return fsync(this.fd);
  }
}

function asDamage(error: unknown, path: string): unknown {
  if (hasErrorCode(error, 'ENOENT')) return new DamageError(`${path} is missing`);
  return hasErrorCode(error, 'EIO') ? new DamageError(`${path} cannot be read`) : error;
}

function openDirectory(path: string): DiskFile {
  try {
    return new NodeDirectory(fs.openSync(path, 'r'), path);
  } catch (error) {
    throw asDamage(error, path);
  }
}

async function syncDirectory(path: string): Promise<void> {
  const directory = await whenDescriptorsAllow(() => openDirectory(path));
  try {
    await directory.sync();
  } finally {
    directory.close();
  }
}

async function makeDirectory(path: string): Promise<void> {
  const highest = await mkdir(resolve(path), { recursive: true, mode: DIRECTORY_MODE });
  if (highest === undefined) return;
  for (let made = resolve(path); made.length >= highest.length; made = dirname(made)) {
    await syncDirectory(dirname(made));
  }
}

async function orIfMissing<T>(result: Promise<T>, fallback: T): Promise<T> {
  try {
    return await result;
  } catch (error) {
    if (hasErrorCode(error, 'ENOENT')) return fallback;
    throw error;
  }
}

function list(directory: string): Promise<string[]> {
  return orIfMissing(
    whenDescriptorsAllow(() => fs.readdirSync(directory)),
    [],
  );
}

async function usage(path: string): Promise<number> {
  const stats = await orIfMissing(lstat(path), undefined);
  if (!stats?.isDirectory()) return (stats?.blocks ?? 0) * 512;
  let bytes = 0;
  for (const name of await list(path)) bytes += await usage(join(path, name));
  return bytes;
}

export const nodeDisk: Disk = {
  async lock(directory) {
    const path = join(directory, 'lock');
    await makeDirectory(path);
    const lock = await whenDescriptorsAllow(() => lockWithLevel(path));
    if (lock) return lock;
    throw new Error(
      `The data directory ${directory} is in use by another process. Stop that one, or choose another --data-dir.`,
    );
  },
  makeDirectory,
  syncDirectory,
  list,
  open(path) {
    try {
      return new NodeFile(
        withSpare(() => fs.openSync(path, 'r+')),
        path,
      );
    } catch (error) {
      throw asDamage(error, path);
    }
  },
  create: (path) =>
    whenDescriptorsAllow(() => new NodeFile(fs.openSync(path, 'w+', FILE_MODE), path)),
  rename,
  remove: (path) => whenDescriptorsAllow(() => rm(path, { recursive: true, force: true })),
  times(path) {
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    return stats && { writtenMs: stats.mtimeMs, changedMs: stats.ctimeMs };
  },
  space(directory) {
    const { bavail, blocks, bsize } = fs.statfsSync(directory);
    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  },
  usage,
  async openDatabase(path, create) {
    // LevelDB chooses the modes of its own files, so it is their directory that keeps them private.
    if (create) await makeDirectory(path);
    return whenDescriptorsAllow(() => openLevel(path, create, openDirectory(path)));
  },
};
