import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { nodeDisk } from '../../src/storage/disk/node-disk.js';
import { tempDir } from '../support/index.js';

test('a long run of writes, as to the reserve, lets the event loop turn', async () => {
  const file = await nodeDisk.create(join(tempDir(), 'file'));
  onTestFinished(() => file.close());
  const piece = Buffer.alloc(1024 * 1024, 1);
  let hasTurned = false;
  setImmediate(() => (hasTurned = true));
  for (let count = 0; count < 12; count++) await file.write(count * piece.length, [piece]);
  expect(hasTurned).toBe(true);
  expect(file.size()).toBe(12 * piece.length);
});
