import { join } from 'node:path';
import { Manifest } from '#gen/storage';
import type { Disk, WithRoom } from './disk/disk.js';
import { DamageError } from './disk/errors.js';
import { frame, unframe } from './disk/frame.js';
import type { FailStop } from './disk/fail-stop.js';

export const FORMAT = 1;
export const MANIFEST = 'manifest';

export function checkFormat(format: number, what: string): void {
  if (format <= FORMAT) return;
  throw new Error(
    `${what} has format ${format}, and this release of Wherry reads only up to ${FORMAT}. Use a newer release.`,
  );
}

export async function readWhole(disk: Disk, path: string): Promise<Buffer> {
  const file = disk.open(path);
  try {
    return await file.read(0, file.size());
  } finally {
    file.close();
  }
}

/** After a crash, the manifest is either the old one or the new one. */
export async function replaceManifest(disk: Disk, directory: string, bytes: Buffer): Promise<void> {
  const draft = join(directory, `${MANIFEST}.new`);
  const file = await disk.create(draft);
  try {
    await file.write(0, [bytes]);
    await file.sync();
  } finally {
    file.close();
  }
  await disk.rename(draft, join(directory, MANIFEST));
  await disk.syncDirectory(directory);
}

export function encodeManifest(manifest: Manifest): Buffer {
  return frame(Manifest.encode(manifest).finish());
}

export async function readManifest(disk: Disk, directory: string): Promise<Manifest> {
  const path = join(directory, MANIFEST);
  const body = unframe(await readWhole(disk, path));
  if (!body) throw new DamageError(`${path} fails its checksum`);
  const manifest = Manifest.decode(body);
  checkFormat(manifest.format, `The data directory ${directory}`);
  return manifest;
}

/** The manifest of an open directory. Changes that come during one write share the next. */
export class ManifestFile {
  readonly state: Manifest;
  readonly #write: () => Promise<void>;
  #last: Promise<unknown> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(
    state: Manifest,
    disk: Disk,
    directory: string,
    failStop: FailStop,
    withRoom: WithRoom,
  ) {
    this.state = state;
    this.#write = () =>
      failStop.guard(() => withRoom(() => replaceManifest(disk, directory, encodeManifest(state))));
  }

  update(changes: Partial<Manifest>): Promise<void> {
    Object.assign(this.state, changes);
    if (!this.#queued) {
      this.#queued = this.#last.then(() => {
        this.#queued = undefined;
        return this.#write();
      });
      this.#last = Promise.allSettled([this.#queued]);
    }
    return this.#queued;
  }

  async idle(): Promise<void> {
    await this.#last;
  }
}
