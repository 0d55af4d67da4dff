// Wrappers that start a node with little of something. They need Linux and util-linux.

const MOUNT_AND_RUN =
  'mkdir -p "$1" && mount -t tmpfs -o "size=$2m,mode=700" tmpfs "$1" && shift 2 && exec "$@"';

/** The disk is in memory. Only the node sees it, and it ends with the node's process. */
export function onSmallDisk(dataDir: string, mebibytes: number): string[] {
  return ['unshare', '-Urm', 'sh', '-c', MOUNT_AND_RUN, 'sh', dataDir, String(mebibytes)];
}

/** Node.js raises its soft limit to the hard one, so both are set. */
export function withDescriptors(count: number): string[] {
  return ['prlimit', `--nofile=${count}:${count}`];
}
