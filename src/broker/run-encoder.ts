import type protobuf from 'protobufjs/minimal.js';
import { Message } from '#gen/api';
import { bodyFieldBytes, DATA_TAG } from '../model/encoded-message.js';

/** Encodes messages end to end. Where they differ only in their bodies, the rest is encoded once. */
export class RunEncoder {
  private first: Message | undefined;
  /** The first one's own fields, and what follows its body. Both are found when a second needs them. */
  private keys: (keyof Message)[] | undefined;
  private tail: Uint8Array | undefined;
  private tailStart = 0;
  private tailEnd = 0;

  constructor(private readonly writer: protobuf.Writer) {}

  encode(message: Message): void {
    const { writer } = this;
    const { data } = message;
    if (this.isLikeFirst(message)) {
      if (data.length > 0) writer.uint32(DATA_TAG).bytes(data);
      writer.raw((this.tail ??= writer.buf.subarray(this.tailStart, this.tailEnd)));
      return;
    }
    this.first = message;
    this.keys = this.tail = undefined;
    this.tailStart = writer.pos + bodyFieldBytes(data.length);
    this.tailEnd = Message.encode(message, writer).pos;
  }

  private isLikeFirst(message: Message): boolean {
    const { first } = this;
    // Only messages that were made from one pattern share this, so most are told apart at once.
    if (first?.extras !== message.extras) return false;
    const keys = (this.keys ??= Object.keys(first) as (keyof Message)[]);
    const own = Object.keys(message);
    if (own.length !== keys.length) return false;
    return keys.every(
      (key, at) => key === own[at] && (key === 'data' || first[key] === message[key]),
    );
  }
}
