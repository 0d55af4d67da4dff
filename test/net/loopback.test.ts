import { expect, test } from 'vitest';
import { isLoopback } from '../../src/net/loopback.js';

test('which hosts are loopback', () => {
  const hosts = ['localhost', '127.0.0.2', '::1', '0.0.0.0', '::', '10.0.0.1', '127.example.com'];
  expect(hosts.filter(isLoopback)).toEqual(['localhost', '127.0.0.2', '::1']);
});
