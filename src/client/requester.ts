import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { invalid } from '../model/checks.js';
import { deferred } from '../model/deferred.js';
import { hasCode, WherryError } from '../model/errors.js';
import { ownerMark, PRIVATE_PREFIXES } from '../model/private-names.js';
import { StreamConsumer } from './consume/consumer.js';
import type { Context } from './context.js';
import { errorIn, REQUEST_MARK } from './failed-request.js';
import { checkMessage } from './publish/encoding.js';
import { flag, parse } from './settings/schema.js';
import { cancelledBy, setDeadline, waitAtMost } from './transport/deadline.js';
import { closedError, givenUp } from './transport/failures.js';
import type { Client } from './types/client.js';
import type {
  Body,
  Destination,
  MessageContent,
  PublishReceipt,
  RequestOptions,
} from './types/messages.js';

/** Outlasts a failover, which an exclusive subscription would not, and soon goes after a crash. */
const INBOX = { idleExpiryMs: 10_000, transient: true };
const DELETE_MS = 1000;
/** A responder that is just connecting, or moving to another node, gets these pauses to show up. */
const ABSENCE_WAITS_MS = [10, 40, 100, 250];

interface Inbox {
  readonly name: string;
  readonly consumer: StreamConsumer;
}

interface Waiter {
  onReply(reply: MessageContent): void;
  onEnd(reason: WherryError): void;
  /** Whether the request may be stored. */
  sent: boolean;
}

/** Matches replies to requests, through one subscription that it makes on first use. */
export class Requester {
  private inbox: Inbox | undefined;
  private readonly waiters = new Map<string, Waiter>();
  private user: Promise<{ user: string }> | undefined;
  private count = 0;
  private isClosed = false;

  constructor(
    private readonly client: Client,
    private readonly context: Context,
    private readonly publishToConsumer: Client['publish'],
  ) {}

  async request(
    to: Destination,
    data: Body,
    options: RequestOptions = {},
  ): Promise<MessageContent> {
    const {
      timeoutMs = this.context.caller.timeoutMs,
      signal,
      waitForResponder,
      ...rest
    } = options;
    checkMessage(data, { ...rest, timeoutMs, signal });
    if (waitForResponder !== undefined) parse(flag, waitForResponder, 'waitForResponder');
    if (rest.replyTo ?? rest.correlationId)
      throw invalid('request', 'it sets replyTo and correlationId itself');
    if (this.isClosed) throw closedError();
    if (signal?.aborted) throw givenUp(cancelledBy(signal), false);
    const correlationId = `${REQUEST_MARK}${++this.count}`;
    const reply = deferred<MessageContent>();
    const waiter: Waiter = {
      sent: false,
      onReply(answer) {
        const error = errorIn(answer);
        if (error) reply.reject(error);
        else reply.resolve(answer);
      },
      onEnd: (reason) => reply.reject(givenUp(reason, waiter.sent)),
    };
    const clear = setDeadline(timeoutMs, signal, (reason) => waiter.onEnd(reason));
    this.waiters.set(correlationId, waiter);
    const publish = waitForResponder
      ? this.client.publish.bind(this.client)
      : this.publishToConsumer;
    // A request that nobody waits for any longer is not worth handling.
    const ttlMs = Number.isFinite(timeoutMs) ? timeoutMs : undefined;
    this.readyInbox()
      .then(async (replyTo) => {
        const outcome = await this.send(correlationId, () =>
          publish(to, data, { ttlMs, ...rest, replyTo, correlationId }),
        );
        if (outcome === 'unroutable')
          throw new WherryError('NOT_FOUND', 'No subscription took the request.', {
            resource: 'subscription',
          });
        if (outcome === 'duplicate')
          throw new WherryError('CONFLICT', 'A request with this deduplicationId was sent before.');
      })
      .catch(reply.reject);
    try {
      return await reply.promise;
    } finally {
      clear();
      this.waiters.delete(correlationId);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const waiter of this.waiters.values()) waiter.onEnd(closedError());
    if (this.inbox === undefined) return;
    const { name, consumer } = this.inbox;
    await consumer.close({ timeoutMs: 0 });
    await waitAtMost(DELETE_MS, this.client.deleteSubscription(name, { timeoutMs: DELETE_MS }));
  }

  /** Gives nothing if the caller has stopped waiting. */
  private async send(
    correlationId: string,
    publish: () => Promise<PublishReceipt>,
  ): Promise<PublishReceipt['outcome'] | undefined> {
    for (let tries = 0; ; tries++) {
      const waiter = this.waiters.get(correlationId);
      if (waiter === undefined) return undefined;
      try {
        waiter.sent = true;
        return (await publish()).outcome;
      } catch (error) {
        const isAbsent = hasCode(error, 'NOT_FOUND') && error.resource === 'consumer';
        if (!isAbsent || tries === ABSENCE_WAITS_MS.length) throw error;
        waiter.sent = false;
        await sleep(ABSENCE_WAITS_MS[tries]);
      }
    }
  }

  /** Its name carries the user's mark, so that it takes no right to make it. */
  private async readyInbox(): Promise<string> {
    this.user ??= this.context.caller.call(['ClusterService', 'GetStatus', 'read'], {});
    const { user } = await this.user.catch((error: unknown) => {
      this.user = undefined;
      throw error;
    });
    if (this.isClosed) throw closedError();
    const { name, consumer } = (this.inbox ??= this.openInbox(user));
    await consumer.ready;
    return name;
  }

  private openInbox(user: string): Inbox {
    const name = PRIVATE_PREFIXES.inbox + randomUUID() + ownerMark(user);
    const handle = (reply: MessageContent): void =>
      this.waiters.get(reply.correlationId)?.onReply(reply);
    const options = { create: INBOX, maxInFlight: 1000, onError: () => undefined };
    const consumer = new StreamConsumer(this.context, name, handle, options, false);
    consumer.closed.catch((reason: WherryError) => {
      this.inbox = undefined;
      for (const waiter of this.waiters.values()) waiter.onEnd(reason);
    });
    return { name, consumer };
  }
}
