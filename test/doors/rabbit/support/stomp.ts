import { Client, type IFrame, type IMessage, type StompHeaders } from '@stomp/stompjs';
import { expect, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { uniqueName } from '../../../support/index.js';
import { dial } from './raw.js';
import { PATIENCE, type Target } from './target.js';

/** A stompjs client over WebSocket that closes with the test. */
export async function openStomp(target: Target, connectHeaders: StompHeaders = {}) {
  const client = new Client({
    webSocketFactory: () => new WebSocket(`ws://127.0.0.1:${target.webPort}/ws`, ['v12.stomp']),
    connectHeaders: { login: 'guest', passcode: 'guest', ...connectHeaders },
    reconnectDelay: 0,
  });
  const failure = new Promise<IFrame>((resolve) => (client.onStompError = resolve));
  const failed = () =>
    failure.then(({ headers, body }) => Promise.reject(new Error(`${headers.message}: ${body}`)));
  const connected = new Promise((resolve) => (client.onConnect = resolve));
  client.activate();
  onTestFinished(() => client.deactivate({ force: true }));
  await Promise.race([connected, failed()]);

  const confirmed = (act: (headers: StompHeaders) => void) => {
    const receipt = uniqueName('receipt');
    const arrived = new Promise((resolve) => client.watchForReceipt(receipt, resolve));
    act({ receipt });
    return Promise.race([arrived, failed()]);
  };
  const send = (destination: string, body: string, headers: StompHeaders = {}) =>
    confirmed((receipt) =>
      client.publish({
        destination,
        body,
        headers: { persistent: 'true', ...headers, ...receipt },
      }),
    );
  const subscribe = async (destination: string, headers: StompHeaders = {}) => {
    const messages: IMessage[] = [];
    const id = headers.id ?? uniqueName('id');
    await confirmed((receipt) =>
      client.subscribe(destination, (message) => messages.push(message), {
        ...headers,
        id,
        ...receipt,
      }),
    );
    const reach = async (count: number) => {
      await expect.poll(() => messages.length, PATIENCE).toBeGreaterThanOrEqual(count);
      return messages.map(({ body }) => body);
    };
    const end = (more: StompHeaders = {}) =>
      confirmed((receipt) => client.unsubscribe(id, { ...more, ...receipt }));
    return { messages, reach, end };
  };
  return { client, failure, confirmed, send, subscribe };
}

/** STOMP over TCP, as text. */
export async function rawStomp(
  target: Target,
  connectLines: string | null = 'accept-version:1.2\n',
) {
  const { socket, closed } = await dial(target.stompPort);
  const received = { text: '' };
  socket.on('data', (chunk) => (received.text += chunk.toString('latin1')));
  const next = (command: string) =>
    vi.waitFor(() => {
      const [found] = new RegExp(`(?<=^|\n|\0)${command}\n[^\0]*\0`).exec(received.text) ?? [];
      if (!found) throw new Error(`No ${command} in ${JSON.stringify(received.text)}`);
      received.text = received.text.replace(found, '');
      return found;
    }, PATIENCE);
  if (connectLines !== null)
    socket.write(`CONNECT\nlogin:guest\npasscode:guest\n${connectLines}\n\0`);
  const connected = connectLines === null ? '' : await next('CONNECTED');
  return { socket, closed, received, connected, next };
}

export function headerIn(frame: string, name: string) {
  return new RegExp(`\n${name}:([^\n]*)`).exec(frame)?.[1];
}
