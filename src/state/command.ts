import protobuf from 'protobufjs/minimal.js';
import { Binding, Namespace, Snapshot, Subscription, Topic } from '#gen/api';
import { Carry } from '#gen/carry';
import * as state from '#gen/state';
import { carry } from './carry/carry.js';
import { putDocument } from './catalog/documents.js';
import { migrate } from './format-1/migrate.js';
import { purge } from './jobs/purge.js';
import { cancelRedrive, startRedrive } from './jobs/redrive.js';
import { seek } from './jobs/seek.js';
import { adjust, attach, detach, take } from './operations/consumers.js';
import { disconnect } from './operations/sessions.js';
import { settle } from './operations/settle.js';
import { createSnapshot, deleteSnapshot, updateSnapshot } from './operations/snapshots.js';
import {
  createSubscription,
  deleteSubscription,
  updateSubscription,
} from './operations/subscriptions.js';
import {
  bind,
  createTopic,
  deleteTopic,
  rebind,
  setQuota,
  unbind,
  updateTopic,
} from './operations/topics.js';
import { write } from './operations/write.js';
import type { Unfinished } from './waitlist/waitlist.js';
import type { Origin, World } from './state.js';

/**
 * A command is: any payload, its body, and a trailer of body length, connection and operation code.
 * With `AUTHORIZED` in the code, an `Authority` and its length come before the trailer.
 */
const TRAILER_BYTES = 9;
const AUTHORIZED = 0x40;

interface Codec<Body> {
  encode(body: NoInfer<Body>, writer: protobuf.Writer): protobuf.Writer;
  decode(bytes: Uint8Array): Body;
}

interface Operation<Body, Result> {
  readonly code: number;
  readonly type: Codec<Body>;
  run(world: World, body: Body, origin: Origin): Result;
  /** Who pays for it. Undefined for the leader's own commands, which never wait. */
  namespaceOf(body: Body, world: World): string | undefined;
  /** What is kept in memory must not be a view of the whole entry. */
  readonly keepsBytes: boolean;
}

function operation<Body, Result>(
  code: number,
  type: Codec<Body>,
  run: (world: World, body: NoInfer<Body>, origin: Origin) => Result,
  namespaceOf: (body: NoInfer<Body>, world: World) => string | undefined,
  keepsBytes = true,
): Operation<Body, Result> {
  return { code, type, run, namespaceOf, keepsBytes };
}

function advance(world: World, { queues }: state.Advance): void {
  world.meter.forgiveStep();
  for (const id of queues) {
    const queue = world.queues.get(id);
    if (queue) world.schedule(queue);
  }
  world.memos.sweep(world.now);
}

type Named = Pick<state.Name, 'namespace'>;
const own = ({ namespace }: Named): string => namespace;
const ofName = ({ name }: state.Delete): string => name!.namespace;
const ofSubscription = (body: { subscription: Named | null }): string =>
  body.subscription!.namespace;
const ofQueue = ({ queue }: { queue: number }, world: World): string =>
  world.queues.get(queue)?.row.namespace ?? '';
const ofWrite = ({ batches, settlements }: state.Write): string =>
  (batches[0]?.destination ?? settlements[0]?.subscription)?.namespace ?? '';
const ofLeader = (): undefined => undefined;

/** The codes are stored in the log. */
const OPERATIONS = {
  write: operation(1, state.Write, write, ofWrite, false),
  settle: operation(2, state.Settlement, settle, ofSubscription, false),
  take: operation(3, state.Take, take, ofSubscription, false),
  attach: operation(4, state.Attach, attach, ofSubscription),
  adjust: operation(5, state.Adjust, adjust, ofQueue),
  detach: operation(6, state.Detach, detach, ofQueue),
  disconnect: operation(7, state.Disconnect, disconnect, () => ''),
  advance: operation(8, state.Advance, advance, ofLeader, false),
  createTopic: operation(9, Topic, createTopic, own),
  updateTopic: operation(10, Topic, updateTopic, own),
  deleteTopic: operation(11, state.Delete, deleteTopic, ofName),
  createSubscription: operation(12, state.CreateSubscription, createSubscription, ofSubscription),
  updateSubscription: operation(13, Subscription, updateSubscription, own),
  deleteSubscription: operation(14, state.Delete, deleteSubscription, ofName),
  bind: operation(15, Binding, bind, own),
  unbind: operation(16, Binding, unbind, own),
  purge: operation(17, state.Purge, purge, ofSubscription),
  seek: operation(18, state.Seek, seek, ofSubscription),
  startRedrive: operation(19, state.StartRedrive, startRedrive, ofSubscription),
  cancelRedrive: operation(20, state.CancelRedrive, cancelRedrive, own),
  createSnapshot: operation(21, Snapshot, createSnapshot, own),
  updateSnapshot: operation(22, Snapshot, updateSnapshot, own),
  deleteSnapshot: operation(23, state.Name, deleteSnapshot, own),
  setQuota: operation(24, Namespace, setQuota, () => ''),
  putDocument: operation(25, state.Document, putDocument, own),
  // From level 2.
  rebind: operation(26, state.Rebind, rebind, ({ binding }) => binding!.namespace),
  migrate: operation(27, state.Migrate, migrate, ofLeader),
  carry: operation(40, Carry, carry, ofLeader, false),
};

export type CommandName = keyof typeof OPERATIONS;
export type BodyOf<Name extends CommandName> = Parameters<(typeof OPERATIONS)[Name]['run']>[1];
export type ResultOf<Name extends CommandName> = Exclude<
  ReturnType<(typeof OPERATIONS)[Name]['run']>,
  Unfinished
>;

const BY_CODE = new Map<number, Operation<unknown, unknown>>(
  Object.values(OPERATIONS).map((each) => [each.code, each]),
);
export const COMMAND_CODES = [...BY_CODE.keys()];

/** `writer` may hold a payload already. */
export function encodeCommand<Name extends CommandName>(
  name: Name,
  body: BodyOf<Name>,
  connection = 0,
  writer: protobuf.Writer = protobuf.Writer.create(),
  authority?: state.Authority,
): Buffer {
  const { code, type }: Operation<unknown, unknown> = OPERATIONS[name];
  const start = writer.pos;
  const end = type.encode(body, writer).pos;
  if (authority) state.Authority.encode(authority, writer).fixed32(writer.pos - end);
  const bytes = writer
    .fixed32(end - start)
    .fixed32(connection)
    .uint32(authority ? code | AUTHORIZED : code)
    .finish(true);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** A command from the log, decoded. */
export class Command {
  readonly connection: number;
  readonly authority: state.Authority | undefined;
  readonly bodyBytes: number;
  private readonly operation: Operation<unknown, unknown>;
  private readonly body: unknown;

  constructor(bytes: Buffer) {
    let end = bytes.length - TRAILER_BYTES;
    const code = bytes[end + 8]!;
    const chosen = BY_CODE.get(code & ~AUTHORIZED);
    if (!chosen)
      throw new Error(`The log holds command ${code}, which this release does not know.`);
    this.operation = chosen;
    this.bodyBytes = bytes.readUInt32LE(end);
    this.connection = bytes.readUInt32LE(end + 4);
    if (code & AUTHORIZED) {
      const length = bytes.readUInt32LE(end - 4);
      end -= 4 + length;
      this.authority = state.Authority.decode(bytes.subarray(end, end + length));
    }
    const body = bytes.subarray(end - this.bodyBytes, end);
    this.body = chosen.type.decode(chosen.keepsBytes ? new Uint8Array(body) : body);
  }

  get write(): state.Write | undefined {
    return this.body instanceof state.Write ? this.body : undefined;
  }

  namespaceIn(world: World): string | undefined {
    return this.operation.namespaceOf(this.body, world);
  }

  run(world: World, origin: Origin): unknown {
    return this.operation.run(world, this.body, origin);
  }
}

/** Undefined for any other command. */
export function decodeWrite(command: Buffer): state.Write | undefined {
  return new Command(command).write;
}
