import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { HttpSender } from '../../src/broker/push/http-sender.js';

async function postTo(answer, timeoutMs = 20_000) {
  const server = createServer((request, response) => {
    request.resume();
    answer(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const sender = new HttpSender(false);
  onTestFinished(async () => {
    await sender.close();
    server.close().closeAllConnections();
  });
  const target = sender.targetOf(`http://127.0.0.1:${server.address().port}/`);
  return sender.post(target, { headers: {}, body: 'a' }, timeoutMs);
}

test('a status stands though its body is endless or cut off', async () => {
  const endless = (response) => response.writeHead(202).write(Buffer.alloc(200_000));
  expect(await postTo(endless, 2 ** 30)).toBe(202);
  const cut = (response) => response.writeHead(500).write('a', () => response.destroy());
  expect(await postTo(cut)).toBe(500);
});

test('an interim answer is no answer', async () => {
  const interim = (response) => response.writeProcessing();
  await expect(postTo(interim, 200)).rejects.toThrow('no answer within 200 ms');
});
