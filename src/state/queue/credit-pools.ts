import type { ConsumerRow } from '#gen/state';
import type { Queue } from './queue.js';

/** Consumers of one connection, of any queues, that share a limit on what they hold. */
export class CreditPool {
  readonly members = new Map<ConsumerRow, Queue>();
  held = 0;

  constructor(readonly key: string) {}
}

/** An index over the consumers' rows, which hold all that it knows. */
export class CreditPools {
  /** Those that have had credit back in this entry, and have yet to share it out. */
  readonly freed = new Set<CreditPool>();
  private readonly byKey = new Map<string, CreditPool>();
  private readonly byMember = new Map<ConsumerRow, CreditPool>();

  of(consumer: ConsumerRow): CreditPool | undefined {
    return consumer.config!.pool === 0 ? undefined : this.byMember.get(consumer);
  }

  /** How many more messages its pool lets it have. */
  roomFor(consumer: ConsumerRow): number {
    const pool = this.of(consumer);
    return pool ? (consumer.config!.poolMessages || Infinity) - pool.held : Infinity;
  }

  join(consumer: ConsumerRow, queue: Queue): void {
    const { session, connection, config, messages } = consumer;
    if (config!.pool === 0) return;
    const key = `${session}/${connection}/${config!.pool}`;
    const pool = this.byKey.get(key) ?? new CreditPool(key);
    this.byKey.set(key, pool);
    this.byMember.set(consumer, pool);
    pool.members.set(consumer, queue);
    pool.held += messages;
  }

  leave(consumer: ConsumerRow): void {
    const pool = this.of(consumer);
    if (!pool) return;
    this.count(consumer, -consumer.messages);
    this.byMember.delete(consumer);
    pool.members.delete(consumer);
    if (pool.members.size === 0) this.byKey.delete(pool.key);
  }

  count(consumer: ConsumerRow, messages: number): void {
    const pool = this.of(consumer);
    if (!pool) return;
    pool.held += messages;
    if (messages < 0) this.freed.add(pool);
  }
}
