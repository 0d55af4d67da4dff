// Two bytes can decode into an object of hundreds, so a request's size alone does not bound its memory.
import protobuf from 'protobufjs/minimal.js';
import { asBuffer } from '../../model/bytes.js';
import { hasCode, messageOf, WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';

const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');
/** No field or object takes fewer than two bytes. */
const HARMLESS_BYTES = 2 * LIMITS.requestObjects;

function checkCounts(fields: number, objects: number): void {
  if (fields <= LIMITS.requestFields && objects <= LIMITS.requestObjects) return;
  const message = `A request can hold ${LIMITS.requestObjects} messages, attributes and other objects, and ${LIMITS.requestFields} fields. Split it.`;
  throw new WherryError('TOO_LARGE', message);
}

/** Whatever has a size and is not text or bytes is an object. */
class CountingReader extends protobuf.BufferReader {
  private fields = 0;
  private objects = 0;

  override tag(): number {
    checkCounts(++this.fields, this.objects);
    return super.tag();
  }

  override size(): number {
    this.objects++;
    return super.size();
  }

  override bytes(): Buffer {
    this.objects--;
    return super.bytes() as Buffer;
  }

  override stringVerify(): string {
    this.objects--;
    return super.stringVerify();
  }

  override int32s(array: number[]): number[] {
    const { pos } = this;
    checkCounts((this.fields += super.size()), this.objects);
    this.pos = pos;
    return super.int32s(array);
  }
}

export function decodeRequest<Request>(
  type: { decode(bytes: Uint8Array | protobuf.Reader): Request },
  bytes: Uint8Array,
): Request {
  try {
    if (bytes.length <= HARMLESS_BYTES) return type.decode(bytes);
    return type.decode(new CountingReader(asBuffer(bytes)));
  } catch (error) {
    if (hasCode(error, 'TOO_LARGE')) throw error;
    throw new WherryError('INVALID', `The request is not valid protobuf: ${messageOf(error)}.`);
  }
}

/** To be called before `JSON.parse`. */
export function checkJsonSize(json: Uint8Array): void {
  if (json.length <= HARMLESS_BYTES) return;
  let [fields, objects] = [0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === COMMA) fields++;
    else if (byte === BRACE || byte === BRACKET) objects++;
    else if (byte === QUOTE)
      while (++at < json.length && json[at] !== QUOTE) if (json[at] === BACKSLASH) at++;
  }
  checkCounts(fields, objects);
}
