import { isIP } from 'node:net';

/** An IP address in groups of 16 bits: two for version 4, eight for version 6, none for other text. */
export type Address = readonly number[];

export interface Range {
  readonly network: Address;
  readonly bits: number;
}

/** `BlockList` takes microseconds for each check, and a filter can ask for millions. */
export function parseAddress(text: string): Address {
  const version = isIP(text);
  if (version !== 6) return version === 4 ? groupsOfDotted(text) : [];
  const [head = [], tail = []] = text.split('%', 1)[0]!.split('::').map(groupsOf);
  const gap = 8 - head.length - tail.length;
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

export function packVersion4(addresses: readonly Address[]): Int32Array {
  return Int32Array.from(addresses.filter(({ length }) => length === 2).map(pack));
}

export function anyInRange(packed: Int32Array, { network, bits }: Range): boolean {
  const [wanted, mask] = [pack(network), bits === 0 ? 0 : -1 << (32 - bits)];
  for (let at = 0; at < packed.length; at++) if (((packed[at]! ^ wanted) & mask) === 0) return true;
  return false;
}

function pack(address: Address): number {
  return (address[0]! << 16) | address[1]!;
}

function groupsOf(text: string): number[] {
  if (text === '') return [];
  return text
    .split(':')
    .flatMap((group) => (group.includes('.') ? groupsOfDotted(group) : Number.parseInt(group, 16)));
}

function groupsOfDotted(text: string): number[] {
  const bytes = text.split('.');
  return [(+bytes[0]! << 8) | +bytes[1]!, (+bytes[2]! << 8) | +bytes[3]!];
}
