import { crc32 } from 'node:zlib';

/** The length of the body, then its checksum. */
export const FRAME_HEADER_BYTES = 8;

export function frame(body: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(FRAME_HEADER_BYTES + body.length);
  framed.writeUInt32LE(body.length, 0);
  framed.writeUInt32LE(crc32(body, body.length), 4);
  framed.set(body, FRAME_HEADER_BYTES);
  return framed;
}

export function frameBytes(header: Buffer): number {
  return FRAME_HEADER_BYTES + header.readUInt32LE(0);
}

/** Undefined unless this is exactly one intact frame, with something in it. */
export function unframe(framed: Buffer): Buffer | undefined {
  if (framed.length <= FRAME_HEADER_BYTES || framed.length !== frameBytes(framed)) return undefined;
  const body = framed.subarray(FRAME_HEADER_BYTES);
  return crc32(body, body.length) === framed.readUInt32LE(4) ? body : undefined;
}
