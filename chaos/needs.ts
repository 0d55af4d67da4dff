import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** What a fault needs of the machine. */
export type Need = 'disk-images' | 'strace' | 'faketime' | 'prlimit';

const IMAGE_TOOLS = ['unshare', 'mkfs.ext4', 'losetup', 'findmnt', 'fallocate', 'perl'];

function missing(commands: readonly string[]): string | undefined {
  const directories = (process.env.PATH ?? '').split(delimiter);
  return commands.find((name) => !directories.some((each) => existsSync(join(each, name))));
}

export function faketimeLibrary(): string | undefined {
  if (process.platform !== 'linux') return undefined;
  return ['', ...readdirSync('/usr/lib')]
    .map((platform) => join('/usr/lib', platform, 'faketime/libfaketimeMT.so.1'))
    .find((path) => existsSync(path));
}

/** What is lacking to meet a need, if anything. */
export function lacking(need: Need): string | undefined {
  if (need === 'faketime') return faketimeLibrary() ? undefined : 'libfaketime';
  if (process.platform !== 'linux') return 'Linux';
  if (need === 'prlimit') return missing(['prlimit']);
  if (process.getuid?.() !== 0) return 'root';
  if (need === 'strace') return missing(['strace']);
  if (!existsSync('/dev/loop-control')) return 'loop devices';
  const mayMount = (): boolean => spawnSync('unshare', ['-m', 'true']).status === 0;
  return missing(IMAGE_TOOLS) ?? (mayMount() ? undefined : 'the right to mount');
}
