export const NO_BYTES = Buffer.alloc(0);

/** A view, not a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  if (Buffer.isBuffer(bytes)) return bytes;
  // An absent protobuf field is an empty array.
  return bytes.length === 0 ? NO_BYTES : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
