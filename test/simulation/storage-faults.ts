import { Manifest } from '#gen/storage';
import { unframe } from '../../src/storage/disk/frame.js';
import { decodeHeader, findHeader } from '../../src/storage/log/record.js';
import { segmentName } from '../../src/storage/log/segment-files.js';
import { SLOT_BYTES } from '../../src/storage/log/segment-index.js';
import type { FakeFile } from './fake-files.js';
import type { Node } from './node.js';

export interface Stored {
  index: number;
  file: FakeFile;
  offset: number;
  length: number;
  /** Where its line in the table of contents is, if the segment is sealed. */
  slot: number | undefined;
}

/** Where each entry lies on a node's disk. */
export function recordsOf(node: Node) {
  const bytesOf = (file: FakeFile) => file.visible.read(0, Infinity);
  const fileAt = (pattern: RegExp) => node.disk.find(pattern)[0]?.[1] as FakeFile | undefined;
  const manifest = Manifest.decode(unframe(bytesOf(fileAt(/^\/data\/manifest$/)!))!);
  const records: Stored[] = [];
  for (const { id, salt, count, bytes: end } of manifest.log!.segments) {
    const file = fileAt(new RegExp(`^/data/data/${segmentName(id)}`));
    if (!file) continue;
    const bytes = bytesOf(file);
    let offset = findHeader(bytes, 0, salt);
    for (let n = 0; offset >= 0; n++, offset = findHeader(bytes, offset + 1, salt)) {
      const { index, recordBytes: length } = decodeHeader(bytes, offset, salt)!;
      const slot = n < count ? end + 32 + n * SLOT_BYTES : undefined;
      if (index > 0) records.push({ index, file, offset, length, slot });
    }
  }
  return records;
}

/** Flips bits in the records of up to `count` entries on each node, and in no entry on two. */
export function scatterDamage(nodes: readonly Node[], count: number, upTo = Infinity) {
  nodes.forEach((node, position) => {
    const { random } = node.cluster;
    const own = recordsOf(node).filter(
      ({ index }) => index % nodes.length === position && index <= upTo,
    );
    const chosen = new Set(Array.from({ length: own.length && count }, () => random.pick(own)));
    node.harmed = true;
    for (const { file, offset, length } of chosen) {
      file.flipBit(offset + random.int(0, length - 1), random.int(0, 7));
    }
  });
}
