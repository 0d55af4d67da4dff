import type { Broker, Change, QueueBroker } from '../model/broker.js';
import { hasCode } from '../model/errors.js';
import type { Publish, PublisherSequence, PullOptions } from '../model/messaging.js';
import type { Ref } from '../model/names.js';
import type { Allowance } from './allowance.js';
import { CONSUME, type Guard, PUBLISH, SEE } from './guard.js';
import type { RefusedPublishes } from './refused-publishes.js';
import type { Presence } from './connections/roster.js';

export type Args<Method extends keyof Broker> = Broker[Method] extends (
  ...args: infer Given
) => unknown
  ? Given
  : never;
export type Returns<Method extends keyof Broker> = Broker[Method] extends (
  ...args: never
) => infer Result
  ? Result
  : never;

/** Throws unless the user may make the call. */
export type Check = () => void;

/** The half of a guarded connection that moves messages, and the ways in which every call is checked. */
export abstract class GuardedMessaging {
  abstract readonly expiresAt: number | undefined;

  constructor(
    protected readonly inner: QueueBroker,
    protected readonly guard: Guard,
    private readonly allowance: Allowance,
    private readonly refused: RefusedPublishes,
    private readonly presence: Presence | undefined,
  ) {}

  get congestion(): Promise<void> | undefined {
    return this.allowance.pacer.held ?? this.inner.congestion;
  }

  /** A stranger to the namespace must not use up its connections. */
  enter(namespace: string): void {
    this.presence?.enter(namespace);
    if (this.guard.mayIn(SEE, namespace)) this.allowance.enter(namespace);
  }

  async publish(...[publish]: Args<'publish'>): Returns<'publish'> {
    const { guard, refused } = this;
    const check = guard.checked(() => guard.needToPublish(publish));
    const send = (part: Publish): Returns<'publish'> =>
      applied(check, () => this.inner.publish(this.ownNumbers(part)));
    try {
      return refused.ofResult(guard, publish, await this.allowance.publish(publish, send));
    } catch (error) {
      throw refused.ofError(guard, [publish], error);
    }
  }

  async commit(...[batch]: Args<'commit'>): Returns<'commit'> {
    const { guard } = this;
    const check = guard.checked(() => {
      for (const publish of batch.publishes) guard.needToPublish(publish);
      for (const { subscription } of batch.settles) guard.needOnSubscription(CONSUME, subscription);
    });
    try {
      return await this.allowance.commit(batch, () =>
        applied(check, () => this.inner.commit(this.ownNumbers(batch))),
      );
    } catch (error) {
      throw this.refused.ofError(guard, batch.publishes, error);
    }
  }

  /** Messages that it got were leased before any revocation, so only an empty pull is checked again. */
  async pull(...[subscription, options]: Args<'pull'>): Returns<'pull'> {
    const check = this.guard.checked(() => this.guard.needOnSubscription(CONSUME, subscription));
    const client = options.owned ? this.presence?.label : undefined;
    let { waitMs } = options;
    // Nothing cuts a single request off in a shard, so it waits no longer than its token lasts.
    if (waitMs && this.expiresAt && !this.presence)
      waitMs = Math.min(waitMs, Math.max(0, Math.floor(this.expiresAt - Date.now())));
    const asked: PullOptions = Object.assign({}, options, { client, waitMs });
    const deliveries = await this.allowance.pull(subscription, asked, (allowed) =>
      this.inTurn(() => applied(check, () => this.inner.pull(subscription, allowed))),
    );
    if (deliveries.length === 0) check();
    else if (client) this.presence?.holdsIn(subscription);
    return deliveries;
  }

  consume(...[subscription, options]: Args<'consume'>): Returns<'consume'> {
    return this.write(
      () => this.guard.needOnSubscription(CONSUME, subscription),
      async () => {
        this.allowance.enter(subscription.namespace);
        const client = this.presence?.label;
        const consumer = await this.inner.consume(subscription, { ...options, client });
        this.presence?.holdsIn(subscription);
        return consumer;
      },
    );
  }

  /** An ack ID of another subscription than the one named does nothing. */
  settle(...[settle]: Args<'settle'>): Returns<'settle'> {
    return this.write(
      () => this.guard.needOnSubscription(CONSUME, settle.subscription),
      () => this.inner.settle(settle),
    );
  }

  findScheduled(...[subscription, options]: Args<'findScheduled'>): Returns<'findScheduled'> {
    return this.read(
      () => this.needToSchedule(subscription, options.topic),
      () => this.inner.findScheduled(subscription, options),
    );
  }

  cancelScheduled(...[subscription, options]: Args<'cancelScheduled'>): Returns<'cancelScheduled'> {
    return this.write(
      () => this.needToSchedule(subscription, options.topic),
      () => this.inner.cancelScheduled(subscription, options),
    );
  }

  getKeyState(...[subscription, key]: Args<'getKeyState'>): Returns<'getKeyState'> {
    return this.read(
      () => this.guard.needOnSubscription(CONSUME, subscription),
      () => this.inner.getKeyState(subscription, key),
    );
  }

  setKeyState(...[subscription, key, data]: Args<'setKeyState'>): Returns<'setKeyState'> {
    return this.write(
      () => this.guard.needOnSubscription(CONSUME, subscription),
      () => this.inner.setKeyState(subscription, key, data),
    );
  }

  hurry(): void {
    this.inner.hurry();
  }

  close(): Promise<void> {
    this.presence?.leave();
    return this.allowance.close()?.then(() => this.inner.close()) ?? this.inner.close();
  }

  /** This node may have been behind when it was called, and has caught up by the time it answers. */
  protected async read<Result>(need: Check, query: () => Promise<Result>): Promise<Result> {
    const check = this.guard.checked(need);
    try {
      return await this.inTurn(query);
    } finally {
      check();
    }
  }

  /** `change` gets the check, to repeat once it has read what it changes. */
  protected async write<Result>(
    need: Check,
    change: (check: Check) => Promise<Result>,
  ): Promise<Result> {
    const check = this.guard.checked(need);
    return this.inTurn(() => applied(check, () => change(check)));
  }

  private needToSchedule(subscription: Ref, topic: string | undefined): void {
    if (topic) this.guard.need(PUBLISH, { namespace: subscription.namespace, name: topic });
    else this.guard.needOnSubscription(PUBLISH, subscription);
  }

  private inTurn<Result>(start: () => Promise<Result>): Promise<Result> {
    const { pacer } = this.allowance;
    return pacer.held ? pacer.inTurn(start) : start();
  }

  /** One user cannot use up, or read the outcomes of, another's batch numbers. */
  private ownNumbers<Batch extends { readonly publisher?: PublisherSequence }>(
    batch: Batch,
  ): Batch {
    const { publisher } = batch;
    const { user } = this.guard;
    if (!publisher?.id || user === '') return batch;
    return { ...batch, publisher: { ...publisher, id: `${user}\n${publisher.id}` } };
  }
}

/** Apply fails a command whose rights were revoked on its way. By then this node knows what is left of them. */
async function applied<Result>(check: Check, command: () => Promise<Result>): Promise<Result> {
  check();
  try {
    return await command();
  } catch (error) {
    if (!hasCode(error, 'UNKNOWN', 'FORBIDDEN', 'UNAUTHENTICATED')) check();
    throw error;
  }
}

/** A change is called once this node has caught up, so the user's rights are checked again then. */
export function checking<Resource>(
  check: Check,
  change: Change<Resource>,
  needFor?: (next: Resource, current: Resource) => void,
): Change<Resource> {
  return (current) => {
    check();
    const next = change(current);
    needFor?.(next, current);
    return next;
  };
}
