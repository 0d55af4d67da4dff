import { connect } from 'amqplib';
import type { Driver, DriverContext } from '../driver.js';
import { sdk } from './sdk.js';

type Credentials = { readonly token?: string };
type Publish = (body: Buffer) => Promise<void>;

/** The SDK makes the queue and consumes it, and each publish is a request of another kind. */
function publishingBy(
  credentials: Credentials,
  prepare: (context: DriverContext) => Promise<Publish>,
): Driver {
  return async (context) => {
    const session = await sdk({ credentials })(context);
    const publish = await prepare(context);
    return { ...session, publish: (body, _, confirm) => void publish(body).then(confirm, confirm) };
  };
}

async function poster(
  url: string,
  { token }: Credentials,
  toJson: (body: Buffer) => object,
): Promise<Publish> {
  const { request } = await import('undici');
  const headers = {
    'content-type': 'application/json',
    ...(token && { authorization: `Bearer ${token}` }),
  };
  return async (data) => {
    const { statusCode, body } = await request(url, {
      method: 'POST',
      headers,
      body: JSON.stringify(toJson(data)),
    });
    const text = await body.text();
    if (statusCode !== 200) throw new Error(text);
  };
}

export function jsonApi(credentials: Credentials = {}): Driver {
  return publishingBy(credentials, ({ node, queue }) =>
    poster(
      `http://${node.host}:${node.httpPort}/api/BrokerService/Publish`,
      credentials,
      (body) => ({
        topic: queue,
        messages: [{ data: body.toString('base64') }],
      }),
    ),
  );
}

/** RabbitMQ's HTTP API at that address. */
export function managementApi(origin: string): Driver {
  return publishingBy({}, ({ queue }) =>
    poster(`${origin}/api/exchanges/%2F/${queue}/publish`, {}, (body) => ({
      properties: { delivery_mode: 2 },
      routing_key: '',
      payload: body.toString('latin1'),
      payload_encoding: 'string',
    })),
  );
}

/** A new AMQP connection for each message, as a short-lived process makes. */
export function amqpSignOns(credentials: Credentials = {}): Driver {
  const login = credentials.token && { username: 'any', password: credentials.token };
  return publishingBy(credentials, async ({ node, queue }) => async (body) => {
    const model = await connect(
      { hostname: node.host, port: node.amqpPort, ...login },
      { noDelay: true },
    );
    const channel = await model.createConfirmChannel();
    channel.publish(queue, '', body, { persistent: true });
    await channel.waitForConfirms();
    await model.close();
  });
}
