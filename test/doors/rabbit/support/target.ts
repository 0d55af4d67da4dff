/** A broker on loopback that scenarios run against. */
export interface Target {
  amqpPort: number;
  stompPort: number;
  webPort: number;
}

export function targetOf(node: { ports: { amqp: number; stomp: number; http: number } }): Target {
  const { amqp, stomp, http } = node.ports;
  return { amqpPort: amqp, stompPort: stomp, webPort: http };
}

export const PATIENCE = { timeout: 20_000, interval: 10 };
