import { isUtf8 } from 'node:buffer';
import { LIMITS } from '../../../model/limits.js';
import { CACHED_BYTES_MAX, type Inbox, type Writer } from '../core/bytes.js';
import { checkBodySize } from '../core/envelope.js';
import { RabbitError } from '../core/errors.js';

export const VERSIONS = ['1.0', '1.1', '1.2'] as const;
export type Version = (typeof VERSIONS)[number];
export type Headers = ReadonlyMap<string, string>;

export interface Frame {
  readonly command: string;
  /** All but `receipt` and `content-length`. Consecutive frames with equal ones get one object. */
  readonly headers: Headers;
  readonly receipt: string | undefined;
  readonly body: Buffer;
}

/** What a run of frames has in common. */
interface Shared {
  readonly text: string;
  readonly command: string;
  readonly headers: Headers;
  readonly isCrlf: boolean;
}

interface Head {
  readonly shared: Shared;
  readonly receipt: string | undefined;
  readonly contentLength: number | undefined;
}

const UNSHARED_LINES = /\n(?:receipt|content-length):[^\n]*/g;
const SPECIAL: Record<Version, RegExp> = {
  '1.0': /[\n\0]/g,
  '1.1': /[\n:\\\0]/g,
  '1.2': /[\n\r:\\\0]/g,
};
const HEAD_BYTES = 128 * 1024;
const [NUL, LF, CR] = [0, 10, 13];
/** Heartbeats, and the spare NUL with which some clients end a frame. */
const BETWEEN_FRAMES = [LF, CR, NUL];
const ESCAPES: Record<string, string> = {
  '\n': '\\n',
  '\r': '\\r',
  ':': '\\c',
  '\\': '\\\\',
  '\0': '\uFFFD',
};
const UNESCAPES: Record<string, string> = { '\\n': '\n', '\\r': '\r', '\\c': ':', '\\\\': '\\' };

export function malformed(message: string): RabbitError {
  return new RabbitError('SYNTAX_ERROR', message);
}

/** Takes frames from a stream of bytes, and looks at each byte once however they are split. */
export class Parser {
  /** Until one is agreed there are no escapes. */
  version: Version = '1.0';
  /** Lower before login. */
  bodyBytesMax: number = LIMITS.messageBytes;
  readonly #inbox: Inbox;
  #head: Head | undefined;
  #lastShared: Shared | undefined;
  #scanned = 0;

  constructor(inbox: Inbox) {
    this.#inbox = inbox;
  }

  next(): Frame | undefined {
    const head = (this.#head ??= this.#readHead());
    const body = head && this.#readBody(head.contentLength);
    if (!head || !body) return undefined;
    this.#head = undefined;
    const { shared, receipt } = head;
    return { command: shared.command, headers: shared.headers, receipt, body };
  }

  #readHead(): Head | undefined {
    const inbox = this.#inbox;
    const { bytes } = inbox;
    while (inbox.length > 0 && BETWEEN_FRAMES.includes(bytes[inbox.start]!)) inbox.start++;
    const { start } = inbox;
    const end = Math.min(inbox.end, start + HEAD_BYTES);
    for (let index = start + this.#scanned; index < end; index++) {
      const byte = bytes[index];
      if (byte === NUL) throw malformed('a frame ends before the blank line that ends its headers');
      if (byte !== LF) continue;
      const blankStart = bytes[index - 1] === CR ? index - 1 : index;
      if (bytes[blankStart - 1] !== LF) continue;
      this.#scanned = 0;
      inbox.start = index + 1;
      return this.#parseHead(bytes, start, blankStart - 1);
    }
    this.#scanned = end - start;
    if (this.#scanned === HEAD_BYTES)
      throw malformed(`a frame's headers are over ${HEAD_BYTES} bytes`);
    return undefined;
  }

  #parseHead(bytes: Buffer, start: number, end: number): Head {
    const text = bytes.toString('utf8', start, end);
    if (text.includes('\uFFFD') && !isUtf8(bytes.subarray(start, end)))
      throw malformed('a header is not valid UTF-8');
    const shared = this.#parseShared(text.replace(UNSHARED_LINES, ''));
    const length = this.#valueAfter('\ncontent-length:', text, shared);
    if (length !== undefined && !/^ *\d+ *$/.test(length))
      throw malformed('content-length is not a number');
    const contentLength = length === undefined ? undefined : Number(length);
    return { shared, receipt: this.#valueAfter('\nreceipt:', text, shared), contentLength };
  }

  #valueAfter(lineStart: string, text: string, { isCrlf }: Shared): string | undefined {
    const start = text.indexOf(lineStart);
    if (start < 0) return undefined;
    const end = text.indexOf('\n', start + 1);
    const value = text.slice(start + lineStart.length, end < 0 ? undefined : end);
    return this.#unescape(isCrlf ? withoutReturn(value) : value);
  }

  #parseShared(text: string): Shared {
    if (text === this.#lastShared?.text) return this.#lastShared;
    const lines = text.split('\n');
    // Under 1.1 a carriage return is part of the value, unless the client ends every line so.
    const isCrlf = this.version === '1.2' || lines[0]!.endsWith('\r');
    const [command = '', ...rest] = isCrlf ? lines.map(withoutReturn) : lines;
    const headers = new Map<string, string>();
    for (const line of rest) {
      const colon = line.indexOf(':');
      if (colon < 1) throw malformed('a header is not of the form name:value');
      const name = this.#unescape(line.slice(0, colon));
      if (!headers.has(name)) headers.set(name, this.#unescape(line.slice(colon + 1)));
    }
    const shared = { text, command, headers, isCrlf };
    if (text.length <= CACHED_BYTES_MAX) this.#lastShared = shared;
    return shared;
  }

  #unescape(text: string): string {
    if (this.version === '1.0' || !text.includes('\\')) return text;
    return text.replaceAll(/\\.?/gs, (escape) => {
      const character = UNESCAPES[escape];
      if (character === undefined) throw malformed(`a header holds the unknown escape ${escape}`);
      return character;
    });
  }

  #readBody(contentLength: number | undefined): Buffer | undefined {
    const inbox = this.#inbox;
    const { bytes, start, end } = inbox;
    let length = contentLength;
    if (length === undefined) {
      const found = bytes.subarray(start, end).indexOf(NUL, this.#scanned);
      length = this.#scanned = found < 0 ? end - start : found;
    }
    checkBodySize(length);
    if (length > this.bodyBytesMax) throw malformed('a frame before login has a body');
    if (end - start <= length) return undefined;
    if (bytes[start + length] !== NUL)
      throw malformed('a body does not end where content-length says');
    this.#scanned = 0;
    inbox.start += length + 1;
    return bytes.subarray(start, start + length);
  }
}

function withoutReturn(line: string): string {
  return line.endsWith('\r') ? line.slice(0, -1) : line;
}

/** Version 1.0 has no escapes, but a line break must not be taken for the start of a header. */
export function headerLine(version: Version, name: string, value: string): string {
  const escapedName = escaped(version === '1.0' ? /[\n:\0]/g : SPECIAL[version], name);
  return `${escapedName}:${escaped(SPECIAL[version], value)}\n`;
}

function escaped(special: RegExp, text: string): string {
  return text.search(special) < 0
    ? text
    : text.replace(special, (character) => ESCAPES[character]!);
}

export function headerLines(
  version: Version,
  headers: Iterable<readonly [string, string]>,
): string {
  let lines = '';
  for (const [name, value] of headers) lines += headerLine(version, name, value);
  return lines;
}

export function writeFrame(
  writer: Writer,
  command: string,
  lines: string,
  body?: Uint8Array,
): void {
  writer.text(
    body ? `${command}\n${lines}content-length:${body.length}\n\n` : `${command}\n${lines}\n`,
  );
  if (body) writer.bytes(body);
  writer.u8(NUL);
  // RabbitMQ ends each frame with a line break, and some clients count on it.
  writer.u8(LF);
}
