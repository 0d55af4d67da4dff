// avsc's decoder believes the item count that an array starts with, so a few wrong bytes would make
// it allocate gigabytes. This walks the data by avsc's types instead, and builds no value.
import { isUtf8 } from 'node:buffer';
import type { Type, types } from 'avsc';
import protobuf from 'protobufjs/minimal.js';

const MAX_DEPTH = 500;
/** Nulls and empty records take no bytes, so the data's length alone does not bound the work. */
const VALUES_PER_BYTE = 16;
const SPARE_VALUES = 10_000;

export function checkAvroBinary(type: Type, data: Uint8Array): void {
  new Walker(data).check(type);
}

class Walker {
  /** Avro's integers are protobuf's zigzag varints, and this reader checks its bounds. */
  private readonly reader: protobuf.Reader;
  private valuesLeft: number;

  constructor(data: Uint8Array) {
    this.reader = protobuf.Reader.create(data);
    this.valuesLeft = data.length * VALUES_PER_BYTE + SPARE_VALUES;
  }

  check(type: Type): void {
    this.value(type, 0);
    if (this.reader.pos < this.reader.len) throw new Error('bytes follow the end of the value');
  }

  private value(type: Type, depth: number): void {
    if (depth > MAX_DEPTH) throw new Error(`values are nested more than ${MAX_DEPTH} deep`);
    if (--this.valuesLeft < 0) throw new Error('it holds too many empty values');
    switch (type.typeName) {
      case 'record':
      case 'error':
        for (const field of (type as types.RecordType).fields) this.value(field.type, depth + 1);
        return;
      case 'union:wrapped':
        return this.value(this.choice((type as types.WrappedUnionType).types), depth + 1);
      case 'array':
        return this.blocks(() => this.value((type as types.ArrayType).itemsType, depth + 1));
      case 'map':
        return this.blocks(() => {
          this.text();
          this.value((type as types.MapType).valuesType, depth + 1);
        });
      default:
        return this.scalar(type);
    }
  }

  private scalar(type: Type): void {
    switch (type.typeName) {
      case 'null':
        return;
      case 'boolean':
        if ((this.take(1)[0] ?? 0) > 1) throw new Error('a boolean is neither 0 nor 1');
        return;
      case 'int':
        if (!type.isValid(this.long())) throw new Error('an int is out of range');
        return;
      case 'float':
        return void this.take(4);
      case 'double':
        return void this.take(8);
      case 'fixed':
        return void this.take((type as types.FixedType).size);
      case 'bytes':
        return void this.take(this.long());
      case 'string':
        return this.text();
      case 'enum':
        return void this.choice((type as types.EnumType).symbols);
      default:
        return void this.long();
    }
  }

  private blocks(item: () => void): void {
    for (let count = this.long(); count !== 0; count = this.long()) {
      // A negative count is followed by the block's size in bytes.
      if (count < 0) this.long();
      for (let left = Math.abs(count); left > 0; left--) item();
    }
  }

  private choice<Option>(options: readonly Option[]): Option {
    const option = options[this.long()];
    if (option === undefined) throw new Error('a union or enum index is out of range');
    return option;
  }

  private text(): void {
    if (!isUtf8(this.take(this.long()))) throw new Error('a string is not UTF-8');
  }

  private long(): number {
    const { low, high } = this.reader.sint64();
    return high * 2 ** 32 + (low >>> 0);
  }

  private take(length: number): Uint8Array {
    const { buf, pos, len } = this.reader;
    if (length < 0 || pos + length > len) throw new Error('a length runs past the end of the data');
    this.reader.pos += length;
    return buf.subarray(pos, pos + length);
  }
}
