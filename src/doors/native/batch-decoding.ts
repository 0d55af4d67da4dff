// A publish stream's requests, read as the generated code would, but with their messages left encoded.
import protobuf from 'protobufjs/minimal.js';
import { Batch, type CommitRequest, PublishRequest } from '#gen/api';
import { readMessage } from '../../model/encoded-message.js';
import type { Publish } from '../../model/messaging.js';
import { BATCHES_TAG, MESSAGES_TAG, PUBLISH_TAG } from '../../model/native.js';

export type PublishFields = Omit<PublishRequest, 'messages' | 'toJSON'> & Pick<Publish, 'messages'>;

export interface StreamedBatch {
  readonly publish: PublishFields | null;
  readonly commit: CommitRequest | null;
}

export function decodeBatches(input: Uint8Array | protobuf.Reader): StreamedBatch[] {
  const reader = input instanceof protobuf.Reader ? input : protobuf.Reader.create(input);
  const batches: StreamedBatch[] = [];
  while (reader.pos < reader.len) {
    const tag = reader.tag();
    if (tag === BATCHES_TAG) batches.push(readBatch(reader));
    else skipField(reader, tag);
  }
  return batches;
}

function skipField(reader: protobuf.Reader, tag: number): protobuf.Reader {
  return reader.skipType(tag & 7, 0, tag >>> 3);
}

function readBatch(reader: protobuf.Reader): StreamedBatch {
  const length = reader.size();
  const start = reader.pos;
  const end = start + length;
  if (length > 0 && reader.tag() === PUBLISH_TAG && reader.size() + reader.pos === end)
    return { publish: readPublish(reader, end), commit: null };
  reader.pos = start;
  return Batch.decode(reader, length);
}

function readPublish(reader: protobuf.Reader, end: number): PublishFields {
  const messages: Publish['messages'][number][] = [];
  const rest = protobuf.Writer.create();
  while (reader.pos < end) {
    const start = reader.pos;
    const tag = reader.tag();
    if (tag === MESSAGES_TAG) messages.push(readMessage(reader));
    else rest.raw(skipField(reader, tag).raw(start, reader.pos));
  }
  if (reader.pos > end) throw new RangeError('a field runs past the end of its batch');
  const request: PublishFields = PublishRequest.decode(rest.finish(true));
  return Object.assign(request, { messages });
}
