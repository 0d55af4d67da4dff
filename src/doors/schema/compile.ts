import { messageOf, WherryError } from '../../model/errors.js';
import { checkJsonSize } from '../../net/limits/decoding.js';
import type { CompiledSchema } from './compiled.js';

const REASON_CHARS = 300;
const DEFINITION_BYTES = 300 * 1024;
/** By a schema's type, in Pub/Sub's numbering. Each library is loaded when it is first needed. */
const COMPILERS = new Map([
  [1, () => import('./protobuf.js')],
  [2, () => import('./avro.js')],
]);

/** The libraries' messages can quote a whole input. */
export function reasonOf(error: unknown): string {
  return messageOf(error).slice(0, REASON_CHARS);
}

export async function compileSchema(type: number, definition: string): Promise<CompiledSchema> {
  const load = COMPILERS.get(type);
  if (!load) throw new WherryError('INVALID', 'The schema type must be AVRO or PROTOCOL_BUFFER.');
  if (Buffer.byteLength(definition) > DEFINITION_BYTES) {
    const message = `The schema definition is over the limit of ${DEFINITION_BYTES} bytes.`;
    throw new WherryError('INVALID', message);
  }
  const { compile } = await load();
  try {
    return compile(definition);
  } catch (error) {
    throw new WherryError('INVALID', `Invalid schema definition: ${reasonOf(error)}`);
  }
}

/** Why the data does not match, or undefined if it does. */
export function mismatchOf(
  schema: CompiledSchema,
  { binary }: { readonly binary: boolean },
  data: Uint8Array,
): string | undefined {
  try {
    if (binary) {
      schema.checkBinary(data);
    } else {
      checkJsonSize(data);
      schema.checkJson(new TextDecoder('utf-8', { fatal: true }).decode(data));
    }
    return undefined;
  } catch (error) {
    return reasonOf(error);
  }
}
