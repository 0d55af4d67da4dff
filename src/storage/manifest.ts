import { join } from 'node:path';
import { Manifest } from '#gen/storage';
import type { Disk, WithRoom } from './disk/disk.js';
import { DamageError } from './disk/errors.js';
import { type DiskDirectory, readWhole, replaceFile } from './disk/files.js';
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

  constructor(state: Manifest, dir: DiskDirectory, failStop: FailStop, withRoom: WithRoom) {
    this.state = state;
    this.#write = () =>
      failStop.guard(() => withRoom(() => replaceFile(dir, MANIFEST, [encodeManifest(state)])));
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
