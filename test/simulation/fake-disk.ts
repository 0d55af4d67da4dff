import type { Database, Disk, DiskFile } from '../../src/storage/disk/disk.js';
import { DamageError } from '../../src/storage/disk/errors.js';
import { FakeFile, FakeRows } from './fake-files.js';
import type { Random } from './random.js';
import type { Owner, Scheduler } from './scheduler.js';

type Item = FakeFile | FakeRows | Folder;
type Link = [folder: Folder, name: string, item: Item | undefined];

class Folder {
  visible = new Map<string, Item>();
  readonly durable = new Map<string, Item>();

  get usedBytes(): number {
    let bytes = 0;
    for (const item of this.visible.values()) bytes += item.usedBytes;
    return bytes;
  }

  *walk(path = ''): Generator<[string, Item]> {
    for (const [name, item] of this.visible) {
      yield [`${path}/${name}`, item];
      if (item instanceof Folder) yield* item.walk(`${path}/${name}`);
    }
  }
}

const QUICK_MS = 2;

const systemError = (code: string) => Object.assign(new Error(`simulated ${code}`), { code });

function setLink(names: Map<string, Item>, name: string, item: Item | undefined) {
  if (item) names.set(name, item);
  else names.delete(name);
}

/** A file system that keeps only what POSIX promises: unsynced data and names may each be lost. */
export class FakeDisk {
  /** Taken by some other program. */
  foreignBytes = 0;
  syncMs = 2;
  failNextSync = false;
  onNextSync: (() => void) | undefined;
  /** Whether a power cut can leave part of a write. */
  tears = true;
  openHandles = 0;
  /** While this is set, opening a file fails, and calls that can wait for a descriptor do. */
  outOfDescriptors = false;
  readonly totalBytes: number;
  readonly #scheduler: Scheduler;
  readonly #random: Random;
  readonly #root = new Folder();
  /** Each is atomic. */
  #unsyncedLinks: Link[][] = [];

  constructor(scheduler: Scheduler, random: Random, totalBytes = 2 ** 22) {
    this.#scheduler = scheduler;
    this.#random = random;
    this.totalBytes = totalBytes;
  }

  get usedBytes() {
    return this.#root.usedBytes;
  }

  get freeBytes() {
    return Math.max(0, this.totalBytes - this.foreignBytes - this.usedBytes);
  }

  /** The files and databases whose paths match. */
  find(pattern: RegExp) {
    return [...this.#root.walk()].filter(
      (found): found is [string, FakeFile | FakeRows] =>
        !(found[1] instanceof Folder) && pattern.test(found[0]),
    );
  }

  erase(path: string) {
    const [folder, name] = this.#locate(path);
    folder?.visible.delete(name);
    folder?.durable.delete(name);
  }

  /** What is visible now, on another disk. Unless `detectably`, it is an image, which keeps the files' times. */
  copy(detectably: boolean) {
    const copy = new FakeDisk(this.#scheduler, this.#random, this.totalBytes);
    Object.assign(copy, { syncMs: this.syncMs, tears: this.tears });
    for (const [path, item] of this.#root.walk()) {
      const twin = item instanceof Folder ? new Folder() : item.copy();
      if (!detectably && item instanceof FakeFile) Object.assign(twin, { serial: item.serial });
      copy.#createDurably(path, twin);
    }
    return copy;
  }

  /** After the process has died. */
  crash(powerLost: boolean) {
    this.openHandles = 0;
    for (const [, item] of this.#root.walk()) {
      if (!(item instanceof FakeRows)) continue;
      if (this.#random.chance(0.5)) item.commit();
      item.writing = undefined;
    }
    if (!powerLost) return;
    this.#syncLinks(() => this.#random.chance(0.5));
    this.#unsyncedLinks = [];
    this.#root.visible = new Map(this.#root.durable);
    for (const [, item] of this.#root.walk()) {
      if (item instanceof Folder) item.visible = new Map(item.durable);
      else if (item instanceof FakeFile) item.losePower(this.#random, this.tears);
    }
  }

  /** The disk as one run of a process sees it. Its calls never return once that has died. */
  mount(owner: Owner): Disk {
    const pause = () => this.#scheduler.sleep(this.#random.next() * this.syncMs, owner);
    const descriptor = async () => {
      while (this.outOfDescriptors) await this.#scheduler.sleep(50, owner);
    };
    return {
      lock: async () => ({ close: async () => {} }),
      makeDirectory: async (path) => this.#makeDirectory(path),
      syncDirectory: async (path) => {
        const folder = this.#get(path);
        const covered = new Set(this.#unsyncedLinks);
        await pause();
        this.#syncLinks((links) => covered.has(links) && links.some(([at]) => at === folder));
      },
      list: async (path) => [...((this.#get(path) as Folder | undefined)?.visible.keys() ?? [])],
      open: (path) => {
        // With every file closed, the real disk has all its spares.
        if (this.outOfDescriptors && this.openHandles > 0) throw systemError('EMFILE');
        return this.#openFile(this.#existing(path) as FakeFile, pause);
      },
      create: async (path) => {
        await descriptor();
        if (!this.#get(path)) this.#link([path, new FakeFile()]);
        const file = this.#get(path) as FakeFile;
        if (file.visible.size > 0) file.change(0, undefined);
        return this.#openFile(file, pause);
      },
      rename: async (from, to) => this.#link([to, this.#existing(from)], [from, undefined]),
      remove: async (path) => this.#get(path) && this.#link([path, undefined]),
      times: (path) => {
        const file = this.#get(path) as FakeFile | undefined;
        return file && { writtenMs: file.serial, changedMs: file.serial };
      },
      space: () => ({ freeBytes: this.freeBytes, totalBytes: this.totalBytes }),
      usage: async (path) => this.#get(path)?.usedBytes ?? 0,
      openDatabase: async (path, create) => {
        await descriptor();
        if (create && !this.#get(path)) this.#createDurably(path, new FakeRows());
        return this.#openDatabase(this.#existing(path) as FakeRows, pause);
      },
    };
  }

  #openFile(file: FakeFile, pause: () => Promise<void>): DiskFile {
    this.openHandles++;
    let open = true;
    const opened = () => {
      if (!open) throw systemError('EBADF');
      return file;
    };
    const write = (position: number, data: Buffer) => {
      const growth = position + data.length - opened().usedBytes;
      const lacking = growth > 0 && this.foreignBytes > 0 ? growth - this.freeBytes : 0;
      file.change(position, lacking > 0 ? data.subarray(0, -lacking) : data);
      if (lacking > 0) throw systemError('ENOSPC');
    };
    const finishSync = (end: (succeeded: boolean) => void) => {
      const failed = this.failNextSync;
      this.failNextSync = false;
      opened();
      end(!failed);
      if (failed) throw systemError('EIO');
    };
    // A fault that is aimed at a sync needs one that takes time.
    const isQuick = () => this.syncMs <= QUICK_MS && !this.onNextSync && this.#random.chance(0.5);
    return {
      size: () => opened().visible.size,
      readSync: (position, length) => opened().visible.read(position, length),
      read: async (position, length) => {
        if (this.#random.chance(0.2)) await pause();
        return opened().visible.read(position, length);
      },
      write: async (position, buffers) => write(position, Buffer.concat(buffers)),
      writeSync: (position, bytes) => write(position, Buffer.from(bytes)),
      resize: (size) => opened().change(size, undefined),
      sync: async () => {
        const end = opened().beginSync();
        this.onNextSync?.();
        this.onNextSync = undefined;
        await pause();
        finishSync(end);
      },
      get syncsQuickly() {
        return isQuick();
      },
      syncInline: () => finishSync(opened().beginSync()),
      close: () => {
        opened();
        open = false;
        this.openHandles--;
      },
    };
  }

  #openDatabase(stored: FakeRows, pause: () => Promise<void>): Database {
    this.openHandles++;
    let open = true;
    const opened = () => {
      if (!open) throw systemError('LEVEL_DATABASE_NOT_OPEN');
      return stored;
    };
    return {
      get: (key) => opened().rows.get(key),
      write: async (changes) => {
        if (this.foreignBytes > 0 && this.freeBytes === 0) throw systemError('ENOSPC');
        opened().writing = changes;
        await pause();
        opened().commit();
      },
      cursor: (prefix) => {
        const rows = opened().sorted(prefix);
        let ended = false;
        return {
          next: async () => {
            opened();
            if (ended) throw systemError('LEVEL_ITERATOR_NOT_OPEN');
            return rows.splice(0, 16);
          },
          close: async () => void (ended = true),
        };
      },
      compact: async () => void opened(),
      close: async () => {
        if (open) this.openHandles--;
        open = false;
      },
    };
  }

  #locate(path: string): [Folder | undefined, string] {
    const slash = path.lastIndexOf('/');
    return [this.#get(path.slice(0, slash)) as Folder | undefined, path.slice(slash + 1)];
  }

  #get(path: string): Item | undefined {
    if (path === '') return this.#root;
    const [folder, name] = this.#locate(path);
    return folder?.visible.get(name);
  }

  #existing(path: string) {
    const item = this.#get(path);
    if (!item) throw new DamageError(`${path} is missing`);
    return item;
  }

  #makeDirectory(path: string) {
    if (this.#get(path)) return;
    this.#makeDirectory(path.slice(0, path.lastIndexOf('/')));
    this.#createDurably(path, new Folder());
  }

  #createDurably(path: string, item: Item) {
    this.#link([path, item]);
    const [folder] = this.#locate(path);
    this.#syncLinks((links) => links.some(([at]) => at === folder));
  }

  #link(...changes: [path: string, item: Item | undefined][]) {
    const links = changes.map(([path, item]) => [...this.#locate(path), item] as Link);
    for (const [folder, name, item] of links) setLink(folder.visible, name, item);
    this.#unsyncedLinks.push(links);
  }

  #syncLinks(chosen: (links: Link[]) => boolean) {
    this.#unsyncedLinks = this.#unsyncedLinks.filter((links) => {
      if (!chosen(links)) return true;
      for (const [folder, name, item] of links) setLink(folder.durable, name, item);
      return false;
    });
  }
}
