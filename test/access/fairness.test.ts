import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CredentialKind } from '#gen/api';
import { Secrets } from '../../src/access/secrets.js';
import { InboundBudget } from '../../src/net/limits/inbound-budget.js';
import { OutboundBudget } from '../../src/net/limits/outbound-budget.js';
import { LIMITS } from '../../src/model/limits.js';
import { HttpServer } from '../../src/net/http/server.js';
import { OriginPolicy } from '../../src/net/http/origins.js';
import { WAIT } from './support.js';

test("guesses at one user's password do not hold up another's logins", async () => {
  const kind = CredentialKind.CREDENTIAL_KIND_PASSWORD;
  const secrets = new Secrets();
  const [flooded, other] = [await secrets.seal(kind, 'one'), await secrets.seal(kind, 'two')];
  let checked = 0;
  const guesses = Array.from({ length: 300 }, (_, index) =>
    secrets.matches(kind, flooded, `${index}`).then(
      (right) => ++checked && right,
      () => false,
    ),
  );
  const logins = Array.from({ length: 300 }, () => secrets.matches(kind, other, 'two'));
  expect(await Promise.all(logins)).not.toContain(false);
  expect(checked).toBeLessThan(3);
  expect(await Promise.all(guesses)).not.toContain(true);
});

test('guesses from one address neither refuse nor hold up the same user from another', async () => {
  const kind = CredentialKind.CREDENTIAL_KIND_PASSWORD;
  const secrets = new Secrets();
  const sealed = await secrets.seal(kind, 'one');
  let checked = 0;
  const guesses = Array.from({ length: 17 }, (_, index) =>
    secrets.matches(kind, sealed, `${index}`, 'a').then(
      (right) => ++checked && right,
      ({ code }) => code,
    ),
  );
  expect(await secrets.matches(kind, sealed, 'one', 'b')).toBe(true);
  expect(checked).toBeLessThan(3);
  expect(await Promise.all(guesses)).toEqual([...Array(16).fill(false), 'UNAVAILABLE']);
});

test('deliveries wait at the bound on output, and only clients that have stalled are cut off', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const outbound = new OutboundBudget(1000, () => Date.now());
  const events: string[] = [];
  const hold = (name: string, bytes: number) => outbound.open(() => events.push(name)).set(bytes);
  hold('small', 50);
  hold('large', 600);
  await vi.advanceTimersByTimeAsync(2 * LIMITS.stalledMs);
  outbound.admit(400);
  expect([events, outbound.room]).toEqual([[], 16 * 1024]);
  outbound.whenRoom(() => events.push('room'));
  hold('busy', 400);
  await vi.advanceTimersByTimeAsync(LIMITS.stalledMs / 2);
  expect([events, outbound.room]).toEqual([['large', 'room'], Infinity]);
});

test('pipelined requests are let go when their connection closes', async () => {
  const context = { inbound: new InboundBudget(), outbound: new OutboundBudget(), logger: pino() };
  const origins = new OriginPolicy({ host: 'localhost', peers: [], allowOrigins: [] } as never);
  let requests = 0;
  const http = new HttpServer([{ handleHttp: () => ++requests > 0 }], origins, context);
  const server = createServer((socket) => http.accept(socket));
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect((server.address() as AddressInfo).port, '127.0.0.1');
  socket.write('POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1\r\n\r\nx'.repeat(20));
  await expect.poll(() => requests, WAIT).toBe(20);
  socket.destroy();
  await expect.poll(() => context.inbound.bytes, WAIT).toBe(0);
  await http.drain();
});
