import { join } from 'node:path';
import { CheckpointRecord, Manifest, Phase } from '#gen/storage';
import { DamageError } from './disk/errors.js';
import { FailStop } from './disk/fail-stop.js';
import { keysOf } from './disk/keyring.js';
import { SegmentChain } from './log/segment-chain.js';
import { SegmentFiles } from './log/segment-files.js';
import { openRows } from './rows/encrypted-database.js';
import { Fingerprints } from './rows/fingerprints.js';
import { RowStore } from './rows/row-store.js';
import { CHECKPOINT_KEY, sealCheckpoint } from './rows/sealed-row.js';
import { DATA, moveDataAside, removeUnlisted, rowsPath } from './directory.js';
import type { DiskDirectory } from './disk/files.js';
import { PinCoverage } from './snapshot/pin-coverage.js';
import { FIRST_FORMAT, MANIFEST, ManifestFile, readManifest } from './manifest.js';
import { NodeStorage } from './node-storage.js';
import { DEFAULT_STORAGE_TUNING, type StorageOptions, type StorageTuning } from './options.js';
import { checkOrigin } from './origin.js';
import type { OpenDirectory } from './open-directory.js';
import { Reserve, SharedReserve } from './reserve.js';

const SCRATCH = 'scratch';
/** The checksums of rows may take this many times `cacheBytes`: by default, enough for 1,500,000. */
const FINGERPRINT_CACHES = 6;

/** To serve from any directory, to look into one that has data, or to fill one that has none. */
export type Purpose = 'serve' | 'inspect' | 'restore';

/** Rejects with a DamageError if the files cannot be trusted. It then has deleted nothing. */
export async function openStorage(
  options: StorageOptions,
  purpose: Purpose = 'serve',
): Promise<NodeStorage> {
  const closers: (() => unknown)[] = [];
  const closeAll = async (): Promise<void> => {
    for (const close of closers.splice(0).reverse()) await close();
  };
  let opened = false;
  const failStop = new FailStop((error) => opened && options.onFailure(error));
  try {
    const { dir, isNew } = await openDirectory(options, purpose, failStop, closers);
    await recover(dir, isNew, options);
    opened = true;
    // Never from inside a call that the replica has made.
    const onSpace = (): void => void Promise.resolve().then(options.onSpace);
    dir.reserve.watchers.add(onSpace);
    closers.push(() => dir.reserve.watchers.delete(onSpace));
    return new NodeStorage(dir, options, closeAll);
  } catch (error) {
    await closeAll();
    throw error;
  }
}

async function openDirectory(
  options: StorageOptions,
  purpose: Purpose,
  failStop: FailStop,
  closers: (() => unknown)[],
): Promise<{ dir: OpenDirectory; isNew: boolean }> {
  const { disk, directory, random, onDamage } = options;
  const names = await disk.list(directory);
  if (purpose === 'inspect' && !names.includes(MANIFEST) && !names.includes(DATA)) {
    throw new Error(`${directory} is not a Wherry data directory.`);
  }
  await disk.makeDirectory(directory);
  const tuning = fitTuning(options);
  // Even the lock needs some space.
  const { reserve: shared = new SharedReserve() } = options;
  const reserve = shared.take(() => new Reserve(disk, directory, names, tuning.reserveBytes));
  closers.push(() => shared.release());
  reserve.check();
  const lock = await disk.lock(directory);
  closers.push(() => lock.close());

  const { withRoom } = reserve;
  const state = await loadManifest(options, purpose);
  const manifest = new ManifestFile(state, options, failStop, withRoom);
  const { segmentBytes } = tuning;
  const data = join(directory, DATA);
  const files = new SegmentFiles({
    disk,
    directory: data,
    segmentBytes,
    random,
    withRoom,
    failStop,
    onDamage,
  });
  closers.push(() => files.close());
  const isNew = state.phase !== Phase.PHASE_READY;
  if (isNew) await createData(options, manifest, files, purpose);
  await checkOrigin({ disk, directory, manifest, reserve });

  const database = await openRows(disk, rowsPath(directory, state.rowsId), state.rowsKey, false);
  closers.push(() => database.close());
  // With no name, the file ends with the process.
  const scratch = await withRoom(() => disk.create(join(data, SCRATCH)));
  closers.push(() => scratch.close());
  await disk.remove(join(data, SCRATCH));
  const fingerprints = new Fingerprints(scratch, FINGERPRINT_CACHES * tuning.cacheBytes, random);
  const store = new RowStore(database, fingerprints, failStop);
  closers.push(() => store.database.close());
  const chain = new SegmentChain(files, state.log!, (log) =>
    manifest.update({ log, savedIndex: store.saved.index }),
  );
  closers.push(() => chain.writer.close());
  const { missing } = new PinCoverage([]);
  const dir = { disk, directory, tuning, failStop, reserve, manifest, store, chain, missing };
  return { dir, isNew };
}

function fitTuning({ disk, directory, tuning }: StorageOptions): StorageTuning {
  const wanted = { ...DEFAULT_STORAGE_TUNING, ...tuning };
  const share = (parts: number): number => Math.floor(disk.space(directory).totalBytes / parts);
  return {
    ...wanted,
    segmentBytes: Math.min(wanted.segmentBytes, share(32), 2 ** 30),
    trailBytes: Math.min(wanted.trailBytes, share(8)),
    reserveBytes: Math.min(wanted.reserveBytes, share(8)),
  };
}

async function loadManifest(
  { disk, directory }: DiskDirectory,
  purpose: Purpose,
): Promise<Manifest> {
  // The last run may have died between renaming the manifest and syncing that.
  await disk.syncDirectory(directory);
  const names = await disk.list(directory);
  const used = names.includes(MANIFEST) || names.includes(DATA);
  const manifest = used
    ? await readManifest(disk, directory)
    : new Manifest({ format: FIRST_FORMAT });
  const restoring = manifest.phase === Phase.PHASE_RESTORING;
  if (purpose === 'restore' && used && !restoring) {
    throw new Error(`${directory} already holds a node's data. Restore into an empty directory.`);
  }
  if (purpose !== 'restore' && restoring) {
    throw new Error(`A restore into ${directory} did not finish. Run wherry restore again.`);
  }
  return manifest;
}

/** The manifest comes first, so that data without one always means that it has been lost. */
async function createData(
  dir: DiskDirectory,
  manifest: ManifestFile,
  files: SegmentFiles,
  purpose: Purpose,
): Promise<void> {
  const { disk, directory } = dir;
  const restoring = purpose === 'restore';
  const { phase: found, damage } = manifest.state;
  if (found === Phase.PHASE_SETTING_ASIDE) await moveDataAside(dir, damage?.keepAs);
  await manifest.update({ phase: restoring ? Phase.PHASE_RESTORING : Phase.PHASE_CREATING });
  await disk.remove(join(directory, DATA));
  await disk.makeDirectory(join(directory, DATA));
  const rowsKey = keysOf(disk).newKey();
  const database = await openRows(disk, rowsPath(directory, 1), rowsKey, true);
  try {
    await database.write(new Map([[CHECKPOINT_KEY, sealCheckpoint(new CheckpointRecord())]]));
  } finally {
    await database.close();
  }
  const log = await SegmentChain.create(files);
  const phase = restoring ? Phase.PHASE_RESTORING : Phase.PHASE_READY;
  await manifest.update({ phase, log, rowsId: 1, rowsKey, savedIndex: 0 });
}

/** Checks the rows, the log and the manifest against each other, then starts a new segment. */
async function recover(
  dir: OpenDirectory,
  isNew: boolean,
  { onProgress, onDamage }: StorageOptions,
): Promise<void> {
  const { manifest, store, chain } = dir;
  const { savedIndex } = manifest.state;
  if (store.saved.index < savedIndex) {
    throw new DamageError(
      `the state store has gone back from checkpoint ${savedIndex} to ${store.saved.index}`,
    );
  }
  // That reads the whole of the last file into memory.
  const trimmed = !isNew && (await chain.recover(store.saved.index));
  if (chain.lastIndex < store.saved.index) {
    throw new DamageError(
      `the log ends at entry ${chain.lastIndex}, before checkpoint ${store.saved.index}`,
    );
  }
  const coverage = new PinCoverage(chain.segments);
  await store.load(store.database, (rows) => {
    coverage.add(rows);
    onProgress?.(rows.reduce((bytes, [key, value]) => bytes + key.length + value.length, 0));
  });
  for (const [segment, bytes] of coverage.liveBytes) segment.liveBytes = bytes;
  dir.missing = coverage.missing;
  if (dir.missing.bytes > 0 && !(manifest.state.incomplete && onDamage)) {
    const why = manifest.state.incomplete ? ', as the node had not finished catching up' : '';
    throw new DamageError(`no segment holds entry ${coverage.firstMissing}${why}`);
  }
  await removeUnlisted(dir, manifest.state);
  // One change of the manifest both drops the bad end and remembers that.
  manifest.state.trimmed ||= trimmed;
  await chain.roll(chain.lastIndex);
}
