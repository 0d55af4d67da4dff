import { asBuffer } from '../../../model/bytes.js';
import { tryParse } from '../../../model/errors.js';
import { EXTRAS_KEY } from './envelope.js';
import { precondition } from './errors.js';
import { attributeOf, integerOf, textOf } from './fields.js';
import { decodeTable, encodeTable, type Table } from './table.js';

/** The arguments of a declaration, read by type. */
export class Arguments {
  readonly #table: Table;
  readonly #subject: string;

  /** `subject` says in errors what was declared. */
  constructor(table: Table, subject: string) {
    this.#table = table;
    this.#subject = subject;
  }

  text(name: string): string | undefined {
    return this.#checked(name, textOf(this.#table.get(name)), 'text');
  }

  oneOf<Choice extends string>(name: string, choices: readonly Choice[]): Choice | undefined {
    const text = textOf(this.#table.get(name));
    const choice = choices.find((candidate) => candidate === text);
    return this.#checked(name, choice, `one of ${choices.join(', ')}`);
  }

  integer(name: string, min: number, max: number): number | undefined {
    const value = integerOf(this.#table.get(name));
    const valid = value !== undefined && value >= min && value <= max;
    return this.#checked(name, valid ? value : undefined, `an integer from ${min} to ${max}`);
  }

  /** A limit above `max` is as good as none, so it counts as `max`. */
  limit(name: string, min: number, max: number): number | undefined {
    const value = integerOf(this.#table.get(name));
    const valid = value !== undefined && value >= min;
    return this.#checked(name, valid ? Math.min(value, max) : undefined, `an integer from ${min}`);
  }

  boolean(name: string): boolean | undefined {
    const field = this.#table.get(name);
    return this.#checked(name, field?.type === 't' ? field.bytes[0] !== 0 : undefined, 'a boolean');
  }

  #checked<Value>(name: string, value: Value | undefined, expected: string): Value | undefined {
    if (value !== undefined || !this.#table.has(name)) return value;
    throw precondition(`invalid arg '${name}' for ${this.#subject}: expected ${expected}`);
  }
}

export function sortedByName(table: Table): Table {
  return new Map([...table].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Keeps a declaration's arguments, as the same bytes in whatever order they came. */
export function extrasFor(table: Table, key = EXTRAS_KEY): Record<string, Uint8Array> {
  return { [key]: encodeTable(sortedByName(table)) };
}

/** What a resource was declared with. Undefined for one that another door made. */
export function storedArguments(
  resource: { readonly extras: Record<string, Uint8Array> },
  key = EXTRAS_KEY,
): Table | undefined {
  const bytes = resource.extras[key];
  return bytes && tryParse(() => decodeTable(asBuffer(bytes)));
}

export function argumentText(table: Table, name: string): string | undefined {
  const field = table.get(name);
  return field && attributeOf(field).value;
}

export type Setting = string | number | boolean | null | undefined;

export function checkEquivalent(
  subject: string,
  name: string,
  received: Setting,
  current: Setting,
): void {
  if (shown(received) === shown(current)) return;
  throw precondition(
    `inequivalent arg '${name}' for ${subject}: received ${shown(received)} but current is ${shown(current)}`,
  );
}

function shown(value: Setting): string {
  return value === undefined || value === null ? 'none' : `'${value}'`;
}
