import { createHash } from 'node:crypto';
import { AwsError, quote } from '../errors.js';
import { Params } from '../params.js';
import { isAllowedText } from '../text.js';

/** A message attribute as SQS and SNS see it. */
export interface Attribute {
  readonly name: string;
  /** String, Number or Binary, perhaps with a dot and a label. */
  readonly type: string;
  /** In base64 for Binary. */
  readonly value: string;
}

const NAME = /^(?!aws\.|amazon\.|\.)(?!.*\.\.)[\p{L}\p{Nd}_.-]+(?<!\.)$/iu;
const TYPE = /^(String|Number|Binary)(\..{1,249})?$/;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,3})?$/i;

export function isAttributeName(name: string): boolean {
  return name.length <= 256 && NAME.test(name);
}

export function isBinary({ type }: Attribute): boolean {
  return type.startsWith('Binary');
}

/** Says what SQS has against a type and value, if anything. */
export function faultOf(attribute: Attribute): string | undefined {
  const { type, value } = attribute;
  if (!TYPE.test(type) || !isAllowedText(type)) {
    return 'needs the type String, Number or Binary, which a dot and a label may follow';
  }
  if (value === '') return `needs a non-empty ${isBinary(attribute) ? 'Binary' : 'String'}Value`;
  if (isBinary(attribute)) {
    return Buffer.from(value, 'base64').toString('base64') === value ? undefined : 'is not base64';
  }
  if (type.startsWith('Number')) return NUMBER.test(value) ? undefined : 'is not a number';
  return isAllowedText(value) ? undefined : 'holds a character that SQS does not allow';
}

export function readAttributes(entry: Params, parameter: string, limit: number): Attribute[] {
  const entries = entry.entries(parameter);
  if (entries.length > limit) {
    const message = `${parameter} may have ${limit} entries, and this has ${entries.length}.`;
    throw new AwsError('ParameterValueInvalid', message);
  }
  return entries.map(([name, fields]) => {
    const given = new Params(fields, `Each of ${parameter}`);
    const type = given.text('DataType') ?? '';
    const value = given.text(type.startsWith('Binary') ? 'BinaryValue' : 'StringValue') ?? '';
    const attribute = { name, type, value };
    const fault = isAttributeName(name)
      ? faultOf(attribute)
      : 'needs a name of up to 256 letters, digits, hyphens, underscores and single inner dots that does not start with "AWS." or "Amazon."';
    if (!fault) return attribute;
    throw new AwsError('ParameterValueInvalid', `The message attribute ${quote(name)} ${fault}.`);
  });
}

export function sizeOf(attributes: readonly Attribute[]): number {
  let size = 0;
  for (const attribute of attributes) {
    size += Buffer.byteLength(attribute.name) + Buffer.byteLength(attribute.type);
    size += Buffer.byteLength(attribute.value, isBinary(attribute) ? 'base64' : 'utf8');
  }
  return size;
}

export function digestOf(attributes: readonly Attribute[]): string | undefined {
  if (attributes.length === 0) return undefined;
  const parts: Buffer[] = [];
  const add = (bytes: Buffer): void => {
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32BE(bytes.length);
    parts.push(length, bytes);
  };
  for (const attribute of attributes.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    add(Buffer.from(attribute.name));
    add(Buffer.from(attribute.type));
    parts.push(Buffer.of(isBinary(attribute) ? 2 : 1));
    add(Buffer.from(attribute.value, isBinary(attribute) ? 'base64' : 'utf8'));
  }
  return createHash('md5').update(Buffer.concat(parts)).digest('hex');
}

export function writeAttributes(attributes: readonly Attribute[]): object | undefined {
  if (attributes.length === 0) return undefined;
  return Object.fromEntries(
    attributes.map((attribute) => [
      attribute.name,
      {
        [isBinary(attribute) ? 'BinaryValue' : 'StringValue']: attribute.value,
        DataType: attribute.type,
      },
    ]),
  );
}
