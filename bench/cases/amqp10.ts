import { type Case, entry, type Group } from '../case.js';
import type { Driver } from '../driver.js';
import { AWAITED, LARGE, SMALL } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { rabbitMq } from '../systems/rabbitmq.js';
import { wherry } from '../systems/wherry.js';
import type { TrafficShape } from '../traffic.js';

export const rhea: Driver = async (context) =>
  (await import('../drivers/amqp10.js')).rheaDriver(context);

/** Where rhea is the limit, the brokers' CPU for a message tells them apart. */
function speed(load: string, title: string, shape: TrafficShape, atLeast: number): Case {
  const overRabbit = { entry: 'Wherry', over: ['RabbitMQ'] };
  return {
    name: `amqp10-${load}`,
    title,
    compare: ['rate'],
    entries: [
      entry('Wherry', wherry(), throughput(rhea, shape)),
      entry('RabbitMQ', rabbitMq, throughput(rhea, shape)),
    ],
    targets: [
      { ...overRabbit, text: 'speed through rhea over RabbitMQ', figure: 'rate', atLeast },
      {
        ...overRabbit,
        text: "CPU of all nodes over RabbitMQ's",
        figure: 'brokerCpu',
        atMost: 0.333,
      },
    ],
  };
}

export const amqp10: Group = {
  name: 'amqp10',
  title: 'AMQP 1.0 through rhea, beside RabbitMQ',
  cases: [
    speed('large', '1 KiB, 4,000 in flight until accepted and consumed', LARGE, 3),
    speed('small', '100 B, 4,000 in flight until accepted and consumed', SMALL, 3),
    speed('awaited', '64 senders that each await one 1 KiB message', AWAITED, 2),
  ],
};
