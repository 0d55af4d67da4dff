import { Frame, RaftFrame } from '#gen/peer';
import { asBuffer } from '../model/bytes.js';
import { Message, MessageType, type Entry } from '../raft/messages.js';
import { checkEntry, checkRuns } from '../raft/entries.js';

const HEADER_LENGTH_BYTES = 4;
/** Indexes and terms are stored in six bytes. */
const NUMBER_MAX = 2 ** 48 - 1;

/** A frame that has been checked, and can be acted on. */
export interface Received {
  readonly frame: Frame;
  readonly payload: Buffer;
  readonly message: Message | undefined;
}

/** The length of the header, the header, and the payload, which is never copied here. */
export function encodeFrame(frame: Frame.$Properties, payload: readonly Buffer[] = []): Buffer[] {
  const header = asBuffer(Frame.encode(frame).finish());
  const length = Buffer.allocUnsafe(HEADER_LENGTH_BYTES);
  length.writeUInt32BE(header.length);
  return [length, header, ...payload];
}

export function encodeMessage(message: Message): Buffer[] {
  // The generated constructor would look each field up by its name, which is far slower.
  const raft = new RaftFrame();
  raft.type = message.type;
  raft.term = message.term;
  raft.index = message.index;
  raft.logTerm = message.logTerm;
  raft.commit = message.commit;
  raft.hint = message.hint;
  raft.round = message.round;
  raft.rejected = message.rejected;
  raft.forced = message.forced;
  raft.logTruncated = message.logTruncated;
  raft.eager = message.eager;
  const payload: Buffer[] = [];
  for (const { term, data } of message.entries) {
    raft.entryTerms.push(term);
    raft.entrySizes.push(data.length);
    payload.push(data);
  }
  return encodeFrame({ raft }, payload);
}

/** Throws if the bytes are malformed. Nothing that passes can break the log or apply. */
export function decodeFrame(bytes: Buffer): Received {
  const end = HEADER_LENGTH_BYTES + bytes.readUInt32BE();
  if (end > bytes.length) throw new Error('the header is cut short');
  const frame = Frame.decode(bytes.subarray(HEADER_LENGTH_BYTES, end));
  const payload = bytes.subarray(end);
  if (frame.forward) checkRuns(payload, 0);
  return { frame, payload, message: frame.raft ? decodeMessage(frame.raft, payload) : undefined };
}

function decodeMessage(raft: RaftFrame, payload: Buffer): Message {
  const { type, term, index, logTerm, commit, hint, round } = raft;
  if (!isMessageType(type)) throw new Error(`unknown message type ${type}`);
  if (Math.max(term, index, logTerm, commit, hint, round) > NUMBER_MAX) {
    throw new Error('a number is out of range');
  }
  let offset = 0;
  let previousTerm = Math.max(logTerm, 1);
  const entries = raft.entrySizes.map((size, position): Entry => {
    const entryTerm = raft.entryTerms[position] ?? 0;
    if (entryTerm < previousTerm || entryTerm > term) throw new Error('terms are out of order');
    const data = payload.subarray(offset, offset + size);
    checkEntry(data);
    offset += size;
    previousTerm = entryTerm;
    return { index: index + 1 + position, term: entryTerm, data };
  });
  if (offset !== payload.length) throw new Error('the entries do not fill the frame');
  const { rejected, forced, logTruncated, eager } = raft;
  return new Message(type, term, {
    index,
    logTerm,
    commit,
    hint,
    round,
    rejected,
    forced,
    logTruncated,
    eager,
    entries,
  });
}

function isMessageType(type: number): type is MessageType {
  return type >= MessageType.preVote && type <= MessageType.campaignNow;
}
