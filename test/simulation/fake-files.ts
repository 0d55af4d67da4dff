/// <reference types="node" />
import type { Row } from '../../src/storage/disk/disk.js';
import type { Random } from './random.js';

/** Small, so that the small records of a simulation straddle several. */
const SECTOR_BYTES = 48;

/** Bytes in which a part never written reads as zeros and takes no space. */
class Contents {
  bytes: Buffer = Buffer.alloc(0);
  size = 0;
  written = 0;

  apply(position: number, data: Buffer | undefined) {
    if (!data) {
      this.size = position;
      this.written = Math.min(this.written, position);
      return;
    }
    const end = position + data.length;
    if (end > this.bytes.length) {
      const grown = Buffer.allocUnsafe(end * 2);
      this.bytes.copy(grown, 0, 0, this.written);
      this.bytes = grown;
    }
    if (position > this.written) this.bytes.fill(0, this.written, position);
    this.bytes.set(data, position);
    this.written = Math.max(this.written, end);
    this.size = Math.max(this.size, end);
  }

  read(position: number, length: number) {
    const result = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.size - position)));
    const copied = position < this.written ? this.bytes.copy(result, 0, position, this.written) : 0;
    return copied < result.length ? result.fill(0, copied) : result;
  }
}

let filesMade = 0;

export class FakeFile {
  /** Stands for the time at which the file system made it. */
  serial = ++filesMade;
  visible = new Contents();
  readonly #durable = new Contents();
  /** Without data, a change of size. */
  #unsynced: [position: number, data: Buffer | undefined][] = [];
  #changes = 0;

  get usedBytes() {
    return this.visible.written;
  }

  change(position: number, data: Buffer | undefined) {
    this.visible.apply(position, data);
    this.#unsynced.push([position, data]);
    this.#changes++;
  }

  /** A sync covers only what was written before it began. Call the result when it ends. */
  beginSync() {
    const upTo = this.#changes;
    return (succeeded: boolean) => {
      const covered = this.#unsynced.splice(0, this.#unsynced.length - (this.#changes - upTo));
      // After a failure Linux goes on showing the pages, and never writes them.
      if (succeeded) for (const [position, data] of covered) this.#durable.apply(position, data);
    };
  }

  /** Each unsynced sector survives or not, whatever the order of the writes. */
  losePower(random: Random, tears: boolean) {
    const survival = random.pick(tears ? [0, 0.5, 0.9, 1] : [0, 1]);
    for (const [position, data] of this.#unsynced.splice(0)) {
      if (!data && random.chance(survival)) this.#durable.apply(position, undefined);
      for (let at = 0, end = 0; data && at < data.length; at = end) {
        end = at + SECTOR_BYTES - ((position + at) % SECTOR_BYTES);
        if (random.chance(survival)) this.#durable.apply(position + at, data.subarray(at, end));
      }
    }
    this.visible = new Contents();
    this.visible.apply(0, this.#durable.read(0, this.#durable.written));
    this.visible.apply(this.#durable.size, undefined);
  }

  copy() {
    const copy = new FakeFile();
    copy.change(0, this.visible.read(0, this.visible.written));
    copy.change(this.visible.size, undefined);
    copy.beginSync()(true);
    return copy;
  }

  flipBit(position: number, bit = 0) {
    for (const contents of [this.visible, this.#durable]) {
      const byte = contents.read(position, 1);
      if (byte.length > 0) contents.apply(position, Buffer.of(byte[0] ^ (1 << bit)));
    }
  }

  cut(size: number) {
    this.#unsynced = [];
    for (const contents of [this.visible, this.#durable]) contents.apply(size, undefined);
  }

  damage(random: Random) {
    const position = random.int(0, Math.max(0, this.visible.written - 1));
    if (random.chance(0.7)) this.flipBit(position, random.int(0, 7));
    else this.cut(position);
  }
}

type Changes = ReadonlyMap<string, Buffer | null>;

/** Like LevelDB, it applies a batch whole or not at all, and says nothing of damage. */
export class FakeRows {
  readonly rows = new Map<string, Buffer>();
  usedBytes = 0;
  writing: Changes | undefined;
  readonly #undo: Changes[] = [];

  commit() {
    if (!this.writing) return;
    this.#undo.push(this.#apply(this.writing));
    if (this.#undo.length > 3) this.#undo.shift();
    this.writing = undefined;
  }

  copy() {
    const copy = new FakeRows();
    copy.#apply(this.rows);
    return copy;
  }

  sorted(prefix: string): Row[] {
    const keys = [...this.rows.keys()].filter((key) => key.startsWith(prefix)).sort();
    return keys.map((key) => [key, this.rows.get(key)!]);
  }

  /** As when its write-ahead log is cut short. */
  rollBack() {
    for (const changes of this.#undo.splice(0).reverse()) this.#apply(changes);
  }

  /** An open database does not read its write-ahead log, so it cannot roll back. */
  damage(random: Random, isOpen = false) {
    if (this.rows.size === 0) return;
    if (!isOpen && random.chance(0.3)) return this.rollBack();
    const key = random.pick([...this.rows.keys()]);
    const altered = Buffer.from(this.rows.get(key)!);
    altered[random.int(0, altered.length - 1)] ^= 1 << random.int(0, 7);
    this.#apply(new Map([[key, isOpen || random.chance(0.5) ? altered : null]]));
  }

  #apply(changes: Changes) {
    const undo = new Map<string, Buffer | null>();
    for (const [key, value] of changes) {
      const old = this.rows.get(key) ?? null;
      undo.set(key, old);
      this.usedBytes += (value?.length ?? 0) - (old?.length ?? 0);
      if (value) this.rows.set(key, value);
      else this.rows.delete(key);
    }
    return undo;
  }
}
