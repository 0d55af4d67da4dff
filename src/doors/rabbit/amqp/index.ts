import type { Door, DoorContext } from '../../../net/door.js';
import { Connections } from '../core/connections.js';
import { tcpStream } from '../core/byte-stream.js';
import { AmqpConnection } from './connection.js';

/** AMQP 0-9-1, as RabbitMQ speaks it. */
export function createAmqpDoor(context: DoorContext): Door {
  const connections = new Connections();
  return {
    accept: (socket) => connections.add(new AmqpConnection(context, tcpStream(socket))),
    close: () => connections.close(),
  };
}
