import { Message, PublishResult } from '#gen/api';
import { FEATURE_LEVEL } from '../../src/model/feature-level.js';
import { loadQueueMachine, type QueueMachine } from '../../src/state/index.js';
import type { EntryStamp, Machine, MachineHost } from '../../src/state/machine.js';
import type { LeaseBatch } from '../../src/state/state.js';
import type { Checker } from './checker.js';

export interface Received {
  subscriptionId: number;
  lease: number;
  position: number;
  body: string;
}

/** The workload gives each command its own connection number, which is in the command's trailer. */
const tagOf = (command: Buffer) => command.readUInt32LE(command.length - 5);

/** The real queue machine, with all that it does shown to the checker. */
export class WatchedMachine implements Machine<unknown> {
  /** The last entry that it has seen. */
  index = 0;
  #stamp!: EntryStamp;
  #trace = '';
  #tags: number[] = [];

  constructor(
    readonly queues: QueueMachine,
    readonly checker: Checker,
    readonly node: string,
    readonly host: MachineHost,
  ) {}

  static async load(host: MachineHost, checker: Checker, node: string) {
    const queues = await loadQueueMachine(host, { cacheSlots: 64 });
    const machine = new WatchedMachine(queues, checker, node, host);
    machine.index = Number(host.rows.get('watched')?.toString() ?? 0);
    machine.flush = () => {
      queues.flush();
      host.rows.put('watched', Buffer.from(String(machine.index)));
    };
    return machine;
  }

  flush = () => {};

  get needsFlush() {
    return this.queues.needsFlush;
  }

  beginEntry(stamp: EntryStamp) {
    this.#stamp = stamp;
    this.#trace = `after ${this.index}, term ${stamp.term}, level ${stamp.featureLevel}, time ${stamp.time}:`;
    this.#tags = [];
    this.queues.beginEntry(stamp);
  }

  /** A grant is turned into its messages here, so that every replica reads every body. */
  apply(command: Buffer, offset: number, session: number) {
    const result = this.queues.apply(command, offset, session);
    this.#tags.push(tagOf(command));
    this.checker.appliedCommand(tagOf(command), this.#stamp.index);
    this.#trace += ` ${session}/${tagOf(command)}`;
    if (result instanceof Error) this.#trace += `=${result.message}`;
    if (Array.isArray(result) && result[0] instanceof PublishResult) {
      this.#trace += `=${result[0].firstId}`;
    }
    if (!(result instanceof Object && 'slots' in result)) return result;
    const { queue, lease, slots } = result as LeaseBatch;
    return slots.map((slot): Received => {
      const { data } = Message.decode(this.queues.state.readEncoded(slot));
      const body = Buffer.from(data.buffer, data.byteOffset, data.length).toString();
      this.#trace += `,${lease}@${slot.position}=${body}`;
      return { subscriptionId: queue.id, lease, position: slot.position, body };
    });
  }

  startSession(session: number, node: string, continues: boolean) {
    this.#trace += ` start ${session} ${node}`;
    this.checker.require(
      this.#stamp.featureLevel === FEATURE_LEVEL,
      () => 'a session came before the level',
    );
    this.queues.startSession(session, node, continues);
  }

  endSession(session: number) {
    this.#trace += ` end ${session}`;
    this.queues.endSession(session);
  }

  renumber() {
    this.#trace += ' renumber';
    this.queues.renumber();
  }

  finishEntry() {
    this.queues.finishEntry();
    this.index = this.#stamp.index;
    this.checker.applied(this.node, this.#stamp, this.#trace, this.#tags);
  }
}
