import { z } from 'zod';
import { WherryError } from '../../model/errors.js';

export const whole = z.int().min(0).optional();
export const whole32 = z.uint32().optional();
export const positive = z.int().min(1).optional();
export const flag = z.boolean().optional();
export const text = z.string().optional();
export const extras = z.record(z.string(), z.base64()).optional();
export const callOptions = {
  timeoutMs: z
    .union([z.number().positive(), z.literal(Infinity)], 'expected a positive number')
    .optional(),
  signal: z.instanceof(AbortSignal).optional(),
};

/** An object that refuses a name it does not know, and suggests what was meant. */
export function only<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? unknownName(issue.keys[0] ?? '', Object.keys(shape))
        : undefined,
  });
}

export function unknownName(name: string, known: readonly string[]): string {
  const plain = (word: string): string => word.toLowerCase().replaceAll(/[-_]|(ms|s)$/g, '');
  const meant = known.find((candidate) => plain(candidate) === plain(name));
  const hint = meant === undefined ? `Known: ${known.join(', ')}` : `Did you mean "${meant}"?`;
  return `unknown option ${JSON.stringify(name)}. ${hint}`;
}

/** `where` starts the error's message. */
export function parse<Value>(schema: z.ZodType<Value>, input: unknown, where: string): Value {
  const result = schema.safeParse(input ?? {});
  if (result.success) return result.data;
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]!;
  const path = issue.path.join('.');
  const field =
    issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0]].join('.') : path;
  const problem = issue.message.replace(/^Invalid (input|option): /, '');
  throw new WherryError('INVALID', `${where}: ${path && `${path}: `}${problem}`, { field });
}

export function pick<Source, Name extends keyof Source>(
  source: Source,
  names: readonly Name[],
): Pick<Source, Name> {
  return Object.fromEntries(names.map((name) => [name, source[name]])) as Pick<Source, Name>;
}

/** Leaves out what is off or empty. */
export function compact<Fields extends object>(fields: Fields): Fields {
  const isSet = (value: unknown): boolean =>
    value instanceof Object ? Object.keys(value).length > 0 : Boolean(value);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isSet(value))) as Fields;
}

/** Leaves out only what is absent, for fields whose zero means something. */
export function present<Fields extends object>(
  fields: Fields,
): { [Name in keyof Fields]?: NonNullable<Fields[Name]> } {
  const entries = Object.entries(fields).filter(
    ([, value]) => value !== null && value !== undefined,
  );
  return Object.fromEntries(entries) as object;
}

export function encodeExtras(given: Record<string, string> = {}): Record<string, Uint8Array> {
  return Object.fromEntries(
    Object.entries(given).map(([door, value]) => [door, Buffer.from(value, 'base64')]),
  );
}

export function decodeExtras(stored: Record<string, Uint8Array>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(stored).map(([door, value]) => [door, Buffer.from(value).toString('base64')]),
  );
}

export const CALL_OPTIONS = only(callOptions);
