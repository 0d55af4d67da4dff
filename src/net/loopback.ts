import { BlockList, isIPv6 } from 'node:net';

/** The host that stands for both 127.0.0.1 and ::1. */
export const LOOPBACK = 'localhost';

export function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === LOOPBACK || loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}
