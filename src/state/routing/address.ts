import { isIP } from 'node:net';

/** An IP address in groups of 16 bits: two for version 4, eight for version 6, none for other text. */
export type Address = readonly number[];

export interface Range {
  readonly network: Address;
  readonly bits: number;
}

/** `BlockList` takes microseconds for each check, and a filter can ask for millions. */
export function parseAddress(text: string): Address {
  if (isIP(text) === 0) return [];
  const [head = [], tail = []] = text.split('%', 1)[0]!.split('::').map(groupsOf);
  const gap = text.includes(':') ? 8 - head.length - tail.length : 0;
  return [...head, ...Array<number>(gap).fill(0), ...tail];
}

/** Undefined unless it is like 10.0.0.0/8. */
export function parseRange(text: string): Range | undefined {
  const [address = '', bits = ''] = text.split('/', 2);
  const network = parseAddress(address);
  const isValid = network.length > 0 && /^\d{1,3}$/.test(bits) && +bits <= 16 * network.length;
  return isValid ? { network, bits: +bits } : undefined;
}

export function inRange(address: Address, { network, bits }: Range): boolean {
  if (address.length !== network.length) return false;
  for (let at = 0, left = bits; left > 0; at++, left -= 16)
    if ((address[at]! ^ network[at]!) >> Math.max(0, 16 - left) !== 0) return false;
  return true;
}

function groupsOf(text: string): number[] {
  if (text === '') return [];
  return text.split(':').flatMap((group) => {
    if (!group.includes('.')) return Number.parseInt(group, 16);
    const [a, b, c, d] = group.split('.').map(Number) as [number, number, number, number];
    return [(a << 8) | b, (c << 8) | d];
  });
}
