import { execFile } from 'node:child_process';
import { existsSync, readlinkSync } from 'node:fs';
import { mkdir, realpath, rm, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

const IMAGE_SIZE = '4G';

/**
 * EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH, which Node cannot call. It stops whichever
 * file system holds the path, so the open handle is checked against our device once more.
 */
const SHUT_DOWN = `
  open(my $directory, '<', $ARGV[0]) or die "open: $!";
  (stat $directory)[0] == (stat $ARGV[1])[6] or die "$ARGV[0] is not on $ARGV[1]";
  my $flags = pack('I', 2);
  ioctl($directory, 0x8004587d, $flags) or die "ioctl: $!";`;

async function run(command: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args)).stdout.trim();
}

/** True under `unshare -m`, where mounts cannot leak and end with the last process. */
export function hasOwnMounts(): boolean {
  const outer = process.env.CHAOS_OUTER_MOUNTS;
  return outer !== undefined && outer !== mountNamespace();
}

export function mountNamespace(): string {
  return readlinkSync('/proc/self/ns/mnt');
}

/** An ext4 file system in a file of our own: one node's disk, which can fill up or lose power. */
export class DiskImage {
  private readonly image: string;

  private constructor(private readonly mountPoint: string) {
    this.image = `${mountPoint}.img`;
  }

  static async create(mountPoint: string): Promise<DiskImage> {
    if (!hasOwnMounts()) throw new Error('disk images are mounted only under unshare -m');
    await mkdir(mountPoint);
    const disk = new DiskImage(await realpath(mountPoint));
    await run('truncate', '-s', IMAGE_SIZE, disk.image);
    const lazy = 'lazy_itable_init=1,lazy_journal_init=1';
    await run('mkfs.ext4', '-q', '-m', '0', '-N', '65536', '-E', lazy, disk.image);
    await disk.mount();
    return disk;
  }

  /** From here on nothing more reaches the image: all that was not synced is gone. */
  async cutPower(): Promise<void> {
    const device = await this.verifiedDevice();
    await writeFile(this.path('unsynced'), 'this must not survive');
    await run('perl', '-e', SHUT_DOWN, this.mountPoint, device);
  }

  /** Call once the node is dead. Resolves with whether unsynced data was really dropped. */
  async restorePower(): Promise<boolean> {
    await this.unmount();
    await this.mount();
    const dropped = !existsSync(this.path('unsynced'));
    await rm(this.path('unsynced'), { force: true });
    return dropped;
  }

  async fill(leftBytes = 0): Promise<void> {
    await this.verifiedDevice();
    const { bavail, bsize } = await statfs(this.mountPoint);
    const bytes = bavail * bsize - leftBytes;
    if (bytes <= 0) return;
    // The node may take some first. What fallocate got before it failed stays allocated.
    await run('fallocate', '-l', String(bytes), this.path('filler')).catch((error: Error) => {
      if (!error.message.includes('No space left')) throw error;
    });
  }

  async free(): Promise<void> {
    await rm(this.path('filler'), { force: true });
  }

  async unmount(): Promise<void> {
    await run('umount', this.mountPoint);
  }

  private async mount(): Promise<void> {
    await run('mount', '-o', 'loop,commit=600,noinit_itable', this.image, this.mountPoint);
    await this.verifiedDevice();
  }

  /** After a failed mount the path would belong to the host's file system. */
  private async verifiedDevice(): Promise<string> {
    const device = await run('findmnt', '-n', '-o', 'SOURCE', '--mountpoint', this.mountPoint);
    const isLoop = /^\/dev\/loop\d+$/.test(device);
    if (!isLoop || (await run('losetup', '-n', '-O', 'BACK-FILE', device)) !== this.image) {
      throw new Error(`${this.mountPoint} is not backed by ${this.image}`);
    }
    return device;
  }

  private path(name: string): string {
    return join(this.mountPoint, name);
  }
}
