import type { Writer } from 'protobufjs/minimal.js';
import type { Rows } from '../storage/rows/rows.js';

export interface Codec<Value> {
  encode(value: Value): Writer;
  decode(bytes: Uint8Array): Value;
}

interface Change<Value> {
  value: Value | Uint8Array | undefined;
  /** Whether the rows hold an earlier value. */
  readonly stored: boolean;
}

/**
 * Small rows of one kind, held decoded from their first change until the next flush.
 * A row that is made and deleted in between never reaches the disk.
 */
export class RowCache<Value extends object> {
  private changes = new Map<string, Change<Value>>();
  /** A write mostly follows a read of the same key, which has shown whether it is stored. */
  private lastRead = { key: '', stored: false };

  constructor(
    private readonly rows: Rows,
    private readonly prefix: string,
    private readonly codec: Codec<Value>,
  ) {}

  get size(): number {
    return this.changes.size;
  }

  /** To change the value, `set` it afterwards. */
  get(key: string): Value | undefined {
    const change = this.changes.get(key);
    if (change)
      return change.value instanceof Uint8Array ? this.codec.decode(change.value) : change.value;
    const bytes = this.rows.get(this.prefix + key);
    this.lastRead = { key, stored: bytes !== undefined };
    return bytes && this.codec.decode(bytes);
  }

  set(key: string, value: Value | Uint8Array): void {
    const change = this.changes.get(key);
    if (change) change.value = value;
    else this.changes.set(key, { value, stored: this.isStored(key) });
  }

  /** For a large value that will not be read soon: as bytes, it costs the collector nothing. */
  setPacked(key: string, value: Value): void {
    this.set(key, this.codec.encode(value).finish());
  }

  /** The row must exist. */
  delete(key: string): void {
    if (this.changes.get(key)?.stored === false) this.changes.delete(key);
    else this.changes.set(key, { value: undefined, stored: true });
  }

  flush(): void {
    for (const [key, { value, stored }] of this.changes) {
      const bytes =
        value instanceof Uint8Array ? value : value && this.codec.encode(value).finish(true);
      if (bytes) this.rows.put(this.prefix + key, bytes, !stored);
      else this.rows.delete(this.prefix + key);
    }
    this.changes = new Map();
    this.lastRead = { key: '', stored: false };
  }

  private isStored(key: string): boolean {
    if (key === this.lastRead.key) return this.lastRead.stored;
    return this.rows.get(this.prefix + key) !== undefined;
  }
}
