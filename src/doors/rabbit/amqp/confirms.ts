import type { Message } from '#gen/api';
import { hasCode, type WherryError } from '../../../model/errors.js';
import { EXTRAS_KEY } from '../core/envelope.js';
import { RabbitError, REPLY_CODES } from '../core/errors.js';
import type { Outcome, Route, Sender } from '../core/routes.js';
import { REPLY_TO, type Port } from './port.js';

/** Tells a publisher what became of its messages, with one ack for each run of stored ones. */
export class Confirms {
  readonly #port: Port;
  enabled = false;
  /** The outcomes that it has had, those of further copies included. */
  #heard = 0;
  #reported = 0;
  #acked = 0;
  /** What became of the further copies of the message that is reported next. */
  #copies: Outcome = 'unroutable';

  constructor(port: Port) {
    this.#port = port;
  }

  readonly copy: Sender = (outcome) => {
    this.#heard++;
    this.#copies = combine(this.#copies, outcome);
  };

  readonly plain: Sender = (own, _message, route, more) => {
    const outcome = combine(this.#copies, own);
    this.#copies = 'unroutable';
    this.#heard++;
    if (typeof outcome !== 'string' && !this.#isNacked(outcome)) return this.#fail(outcome, route);
    if (!this.enabled) return;
    // A relay's ack may cross this nack on the wire. Only a full queue's own policy may then lose it.
    this.#port.publisher.told = typeof outcome === 'string' ? this.#heard : this.#heard - 1;
    if (outcome === 'stored' || outcome === 'unroutable') {
      this.#reported++;
      if (!more) this.#ack();
      return;
    }
    this.#ack();
    this.#acked = ++this.#reported;
    this.#port.send({
      name: 'basic.nack',
      deliveryTag: this.#acked,
      multiple: false,
      requeue: false,
    });
  };

  readonly mandatory: Sender = (own, message, route, more) => {
    if (combine(this.#copies, own) === 'unroutable') this.#return(message, route);
    this.plain(own, message, route, more);
  };

  #ack(): void {
    const count = this.#reported - this.#acked;
    this.#acked = this.#reported;
    if (count > 0)
      this.#port.send({ name: 'basic.ack', deliveryTag: this.#acked, multiple: count > 1 });
  }

  #return({ routingKey, extras, data }: Message, { to, destination }: Route): void {
    if (to === 'subscription' && routingKey.startsWith(REPLY_TO)) return;
    const exchange = to === 'topic' ? destination.name : '';
    const replyCode = REPLY_CODES.NO_ROUTE;
    this.#port.sendContent(
      { name: 'basic.return', replyCode, replyText: 'NO_ROUTE', exchange, routingKey },
      extras[EXTRAS_KEY]!,
      data,
    );
  }

  #isNacked(error: WherryError): boolean {
    return this.enabled && isPassing(error);
  }

  /** Without confirms, closing is the only way to say that a message was not stored. */
  #fail(error: WherryError, { to, destination }: Route): void {
    this.#ack();
    const explained = isPassing(error)
      ? new RabbitError('RESOURCE_ERROR', error.message)
      : this.#port.clientContext.vhost.explain(
          error,
          to === 'topic' ? 'exchange' : 'queue',
          destination.name,
        );
    this.#port.fail(explained, 'basic.publish');
  }
}

function isPassing(error: WherryError): boolean {
  return hasCode(error, 'REFUSED', 'UNAVAILABLE', 'UNKNOWN');
}

/** A failure outweighs a success, and that outweighs no route. */
function combine(a: Outcome, b: Outcome): Outcome {
  if (a === 'unroutable') return b;
  return a === 'stored' && b !== 'unroutable' ? b : a;
}
