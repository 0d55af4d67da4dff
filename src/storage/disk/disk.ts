import type { Keyring } from './keyring.js';

/** All that storage asks of the machine. The simulator has a fake one. */
export interface Disk {
  /** With these, storage encrypts what it writes here. */
  readonly keys?: Keyring | undefined;
  /** Creates the directory if need be, and keeps other processes out until the result is closed. */
  lock(directory: string): Promise<{ close(): Promise<void> }>;
  makeDirectory(path: string): Promise<void>;
  /** Makes the names in a directory durable. */
  syncDirectory(path: string): Promise<void>;
  /** Empty if the directory is missing. */
  list(directory: string): Promise<string[]>;
  /** The file must exist. */
  open(path: string): DiskFile;
  /** Empties the file if it exists. */
  create(path: string): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  /** Removes a file or a directory tree, if there is one. */
  remove(path: string): Promise<void>;
  /** When a file was last written, and when it last changed in any way. Undefined if it is missing. */
  times(path: string): { writtenMs: number; changedMs: number } | undefined;
  /** Of the file system that holds the directory. */
  space(directory: string): Space;
  /** The bytes that a file or a directory tree takes up. */
  usage(path: string): Promise<number>;
  openDatabase(path: string, create: boolean): Promise<Database>;
}

export interface Space {
  readonly freeBytes: number;
  readonly totalBytes: number;
}

export interface DiskFile {
  size(): number;
  /** Gives a new buffer, which is short only at the end of the file. */
  readSync(position: number, length: number): Buffer;
  read(position: number, length: number): Promise<Buffer>;
  /** Writes all of it, or rejects. */
  write(position: number, buffers: readonly Buffer[]): Promise<void>;
  writeSync(position: number, bytes: Buffer): void;
  resize(size: number): void;
  sync(): Promise<void>;
  /** While this holds, a small write is better followed by `syncInline` than by `sync`. */
  readonly syncsQuickly: boolean;
  syncInline(): void;
  /** No other call may be under way. */
  close(): void;
}

export type Row = [key: string, value: Buffer];

/** An ordered key-value store. It is not trusted to notice damage. */
export interface Database {
  get(key: string): Buffer | undefined;
  /** Atomic and synced. Null deletes. */
  write(changes: ReadonlyMap<string, Buffer | null>): Promise<void>;
  /** The rows whose keys start with `prefix`, as they are at this call. Storage's own come in key order. */
  cursor(prefix: string): Cursor;
  /** Gives back the space of rows that were replaced or deleted. */
  compact(): Promise<void>;
  close(): Promise<void>;
}

export interface Cursor {
  /** Some more rows, or none at the end. */
  next(): Promise<Row[]>;
  close(): Promise<void>;
}

/** Runs a write that can safely be repeated, making room for it if the disk is full. */
export type WithRoom = <T>(write: () => Promise<T>) => Promise<T>;
