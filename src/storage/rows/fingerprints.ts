import { crc32 } from 'node:zlib';
import type { DiskFile } from '../disk/disk.js';
import { DamageError, isDiskFull } from '../disk/errors.js';

/** Two halves of the key's hash, and the row's checksum. */
const WORDS = 3;
const ROWS_PER_BUCKET = 80;
const GROWTH_WORDS = 16 * WORDS;
/** Holds 255 rows. The fullest buckets have 160 on average, and one with more stays in memory. */
const SLOT_BYTES = 3072;
/** What a bucket takes in memory, on average. */
const BUCKET_BYTES = 1300;

/** The first word says how many are in use, itself included. */
type Bucket = Int32Array;

/** A bucket that is in the scratch file. */
interface Spilled {
  readonly bytes: number;
  readonly checksum: number;
}

/**
 * The checksum of every saved row, by a 64-bit hash of its key. LevelDB does not check its own
 * blocks, so only this can tell that it has hidden a row, or has given an older version of it.
 * It is a linear hash table, whose buckets beyond `memoryBytes` lie in a scratch file.
 */
export class Fingerprints {
  readonly #file: DiskFile;
  readonly #bucketsInMemory: number;
  /** Secret, so that nobody can choose keys that collide. */
  readonly #seeds: readonly [number, number];
  #buckets: (Bucket | Spilled)[] = [emptyBucket()];
  #count = 0;
  /** The hash of the key that was last looked for. */
  #low = 0;
  #high = 0;

  constructor(file: DiskFile, memoryBytes: number, random: () => number) {
    this.#file = file;
    this.#bucketsInMemory = Math.ceil(memoryBytes / BUCKET_BYTES) || 1;
    this.#seeds = [(random() * 2 ** 32) | 0, (random() * 2 ** 32) | 0];
  }

  /** The checksum as a signed number, or undefined if there is no such row. */
  get(key: string): number | undefined {
    const bucket = this.#load(this.#locate(key));
    const at = this.#find(bucket);
    return at < 0 ? undefined : bucket[at + 2];
  }

  /** True if the row is new. */
  set(key: string, checksum: number): boolean {
    const number = this.#locate(key);
    const bucket = this.#load(number);
    const at = this.#find(bucket);
    if (at >= 0) {
      bucket[at + 2] = checksum;
      this.#store(number, bucket);
      return false;
    }
    this.#store(number, withRow(bucket, this.#low, this.#high, checksum));
    if (++this.#count > this.#buckets.length * ROWS_PER_BUCKET) this.#split();
    return true;
  }

  /** True if there was such a row. */
  delete(key: string): boolean {
    const number = this.#locate(key);
    const bucket = this.#load(number);
    const at = this.#find(bucket);
    if (at < 0) return false;
    const last = (bucket[0]! -= WORDS);
    this.#store(number, bucket.copyWithin(at, last, last + WORDS));
    if (2 * --this.#count < (this.#buckets.length - 1) * ROWS_PER_BUCKET) this.#merge();
    return true;
  }

  clear(): void {
    this.#buckets = [emptyBucket()];
    this.#count = 0;
    this.#file.resize(0);
  }

  #locate(key: string): number {
    let low = this.#seeds[0];
    let high = this.#seeds[1];
    for (let at = 0; at < key.length; at++) {
      let point = key.codePointAt(at)!;
      if (point > 0xffff) at++;
      // As UTF-8, which is how the key is stored, half of a pair becomes the replacement character.
      else if (point >= 0xd800 && point < 0xe000) point = 0xfffd;
      low = Math.imul(low ^ point, 0x9e3779b1);
      high = Math.imul(high ^ point, 0x85ebca6b) + low;
      low ^= low >>> 15;
      high ^= high >>> 13;
    }
    low = Math.imul(low ^ high, 0xc2b2ae35);
    this.#low = low ^ (low >>> 16);
    this.#high = high;
    return this.#bucketOf(this.#low);
  }

  #bucketOf(low: number): number {
    const half = highestBit(this.#buckets.length);
    const number = low & (2 * half - 1);
    return number < this.#buckets.length ? number : number - half;
  }

  #find(bucket: Bucket): number {
    const low = this.#low;
    for (let at = 1, end = bucket[0]!; at < end; at += WORDS) {
      if (bucket[at] === low && bucket[at + 1] === this.#high) return at;
    }
    return -1;
  }

  #split(): void {
    const added = this.#buckets.length;
    const source = added - highestBit(added);
    const rows = this.#load(source);
    this.#buckets.push(emptyBucket());
    this.#deal([rows], [source, added]);
  }

  #merge(): void {
    const last = this.#buckets.length - 1;
    const target = last - highestBit(last);
    const rows = [this.#load(target), this.#load(last)];
    this.#buckets.pop();
    this.#deal(rows, [target]);
    if (last >= this.#bucketsInMemory) this.#file.resize(this.#offsetOf(last));
  }

  /** Fills these buckets anew, each with those of the rows that belong in it. */
  #deal(sources: readonly Bucket[], numbers: readonly number[]): void {
    for (const number of numbers) {
      let bucket = emptyBucket();
      for (const rows of sources) {
        for (let at = 1; at < rows[0]!; at += WORDS) {
          if (this.#bucketOf(rows[at]!) !== number) continue;
          bucket = withRow(bucket, rows[at]!, rows[at + 1]!, rows[at + 2]!);
        }
      }
      this.#store(number, bucket);
    }
  }

  #load(number: number): Bucket {
    const bucket = this.#buckets[number]!;
    if (bucket instanceof Int32Array) return bucket;
    const bytes = this.#file.readSync(this.#offsetOf(number), bucket.bytes);
    if (crc32(bytes) !== bucket.checksum) {
      throw new DamageError("the scratch file of the rows' checksums is damaged");
    }
    return new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  }

  #store(number: number, bucket: Bucket): void {
    const length = bucket[0]! * 4;
    this.#buckets[number] = bucket;
    if (number < this.#bucketsInMemory || length > SLOT_BYTES) return;
    const bytes = Buffer.from(bucket.buffer, bucket.byteOffset, length);
    try {
      this.#file.writeSync(this.#offsetOf(number), bytes);
      this.#buckets[number] = { bytes: length, checksum: crc32(bytes) };
    } catch (error) {
      if (!isDiskFull(error)) throw error;
    }
  }

  #offsetOf(number: number): number {
    return (number - this.#bucketsInMemory) * SLOT_BYTES;
  }
}

function emptyBucket(): Bucket {
  return Int32Array.of(1);
}

function highestBit(value: number): number {
  return 1 << (31 - Math.clz32(value));
}

function withRow(bucket: Bucket, low: number, high: number, checksum: number): Bucket {
  const at = bucket[0]!;
  const roomy = at < bucket.length ? bucket : new Int32Array(at + GROWTH_WORDS);
  if (roomy !== bucket) roomy.set(bucket);
  roomy[0] = at + WORDS;
  roomy[at] = low;
  roomy[at + 1] = high;
  roomy[at + 2] = checksum;
  return roomy;
}
