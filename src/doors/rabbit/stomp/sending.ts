import { hasCode } from '../../../model/errors.js';
import { CACHED_BYTES_MAX } from '../core/bytes.js';
import { Envelope } from '../core/envelope.js';
import { RabbitError } from '../core/errors.js';
import { isDelaying } from '../core/exchanges.js';
import { routeOf, type Outcome, type Route, type Sender } from '../core/routes.js';
import type { Transaction } from '../core/transaction.js';
import type { Client } from './client.js';
import type { Frame, Headers } from './codec.js';
import { parseDestination, TEMP_QUEUE, type Destination } from './destinations.js';
import { asksOfQueue, propertiesOf, required } from './headers.js';
import type { Subscriptions } from './subscriptions.js';

/** All that follows from the headers of a SEND. */
interface Plan {
  readonly headers: Headers;
  readonly destination: Destination;
  readonly route: Route;
  readonly key: string;
  readonly envelope: Envelope;
  readonly delayMs: number;
}

const DECLARED_MAX = 1000;

/** Turns SEND frames into publishes. */
export class Sending {
  readonly #client: Client;
  readonly #subscriptions: Subscriptions;
  /** Queues whose headers this client has had checked. */
  readonly #declared = new Set<string>();
  #plan: Plan | undefined;
  #isChecked = false;

  constructor(client: Client, subscriptions: Subscriptions) {
    this.#client = client;
    this.#subscriptions = subscriptions;
  }

  /** The next SEND looks whether its queue is still there, and declares it again if not. */
  doubtQueue(): void {
    this.#isChecked = false;
    // A delaying exchange may have been replaced too.
    const envelope = this.#plan?.envelope;
    if (envelope && (envelope.delayMs > 0 || envelope.size > CACHED_BYTES_MAX)) this.forgetPlan();
  }

  forgetPlan(): void {
    this.#plan = undefined;
  }

  send(frame: Frame, transaction: Transaction | undefined): Promise<void> | undefined {
    const known = this.#plan?.headers === frame.headers ? this.#plan : undefined;
    if (!known || !this.#isChecked) return this.#prepareAndSend(known, frame, transaction);
    this.#submit(known, frame, transaction);
    return undefined;
  }

  async #prepareAndSend(
    known: Plan | undefined,
    frame: Frame,
    transaction: Transaction | undefined,
  ): Promise<void> {
    const plan = known ?? (await this.#makePlan(frame.headers));
    const { destination } = plan;
    if (destination.kind === 'queue' && destination.declares)
      await this.#declare(destination.name, frame.headers);
    this.#plan = plan;
    this.#isChecked = true;
    if (this.#client.open) this.#submit(plan, frame, transaction);
  }

  #submit(plan: Plan, frame: Frame, transaction: Transaction | undefined): void {
    const { body, receipt } = frame;
    const message = plan.envelope.wrap(body, plan.key);
    if (plan.delayMs > 0) message.delayMs = plan.delayMs;
    const size = body.length + plan.envelope.size + (receipt?.length ?? 0);
    const sender: Sender =
      receipt === undefined
        ? this.#unreceipted
        : (outcome, _message, route) => this.#report(outcome, route, receipt);
    const { clientContext, publisher } = this.#client;
    if (transaction) transaction.publish(plan.route, message, size, sender);
    else
      clientContext.batcher.publish(
        plan.route,
        message,
        size,
        sender,
        publisher,
        receipt !== undefined,
      );
  }

  readonly #unreceipted: Sender = (outcome, _message, route) =>
    this.#report(outcome, route, undefined);

  #report(outcome: Outcome, { to, destination }: Route, receipt: string | undefined): void {
    const client = this.#client;
    const kind = to === 'topic' ? 'exchange' : 'queue';
    const { vhost } = client.clientContext;
    if (outcome === 'refused' || hasCode(outcome, 'REFUSED')) {
      const cause = outcome === 'refused' ? '' : `. ${outcome.message}`;
      client.refusal ??= new RabbitError(
        'RESOURCE_ERROR',
        `a message to ${vhost.subject(kind, destination.name)} was refused by a limit${cause}`,
      );
    } else if (typeof outcome !== 'string') {
      return client.fail(vhost.explain(outcome, kind, destination.name), receipt);
    }
    if (receipt !== undefined) client.sendReceipt(receipt);
  }

  async #makePlan(headers: Headers): Promise<Plan> {
    const { clientContext } = this.#client;
    const destination = parseDestination(required(headers, 'destination'));
    const properties = propertiesOf(headers);
    clientContext.checkUserId(properties.userId);
    const replyTo = headers.get('reply-to');
    if (replyTo?.startsWith(TEMP_QUEUE))
      properties.replyTo = Buffer.from(await this.#subscriptions.tempQueue(replyTo));
    const envelope = new Envelope(properties);
    const { vhost } = clientContext;
    if (destination.kind === 'queue') {
      const { name, declares } = destination;
      // A message for a queue that was declared and then deleted fails, and is not just dropped.
      const route: Route = declares
        ? { to: 'subscription', destination: vhost.ref(name) }
        : routeOf(vhost.namespace, '', name);
      return { headers, destination, envelope, key: name, route, delayMs: 0 };
    }
    const { exchange, key } = destination;
    const delays =
      envelope.delayMs > 0 &&
      exchange !== '' &&
      isDelaying(await vhost.exchange(exchange, { cached: true }));
    const route = routeOf(vhost.namespace, exchange, key);
    return { headers, destination, envelope, key, route, delayMs: delays ? envelope.delayMs : 0 };
  }

  async #declare(name: string, headers: Headers): Promise<void> {
    const { vhost } = this.#client.clientContext;
    const needsCheck = asksOfQueue(headers) && !this.#declared.has(name);
    if (needsCheck || !(await vhost.hasQueue(name, { cached: true }))) {
      await this.#client.declareShared(name, headers);
      if (this.#declared.size === DECLARED_MAX) this.#declared.clear();
      this.#declared.add(name);
    }
  }
}
