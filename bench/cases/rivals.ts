import { type Entry, entry, type Measure, type Target } from '../case.js';
import type { Driver } from '../driver.js';
import { amqp, amqpFanOut } from '../drivers/amqp.js';
import { jetStreamClient } from '../drivers/jetstream.js';
import { sdk } from '../drivers/sdk.js';
import type { FigureName } from '../figures.js';
import { jetStream } from '../systems/jetstream.js';
import { rabbitMq } from '../systems/rabbitmq.js';
import { wherry } from '../systems/wherry.js';

export const SYNCING_PEERS = ['RabbitMQ', 'JetStream, sync always'];
export const ALL_PEERS = [...SYNCING_PEERS, 'JetStream, no sync'];

/** `driverFor` gives the system's driver for so many subscriptions. */
export function everySystem(
  measure: (driver: Driver, driverFor: (copies: number) => Driver) => Measure,
): Entry[] {
  const native = (subscriptions: number): Driver => sdk({ subscriptions });
  const throughJetStream = measure(jetStreamClient(), jetStreamClient);
  return [
    entry('Wherry', wherry(), measure(sdk(), native)),
    entry('RabbitMQ', rabbitMq, measure(amqp, amqpFanOut)),
    entry('JetStream, sync always', jetStream('always'), throughJetStream),
    entry('JetStream, no sync', jetStream('default'), throughJetStream),
  ];
}

export function timesTheBest(atLeast: number, figure: FigureName = 'rate'): Target {
  return { text: 'speed over the best peer', entry: 'Wherry', figure, over: ALL_PEERS, atLeast };
}
