export type { Disk } from './disk/disk.js';
export { DamagedEntryError, DamageError, isOutOfDescriptors } from './disk/errors.js';
export type { Entry, Position } from './log/entry.js';
export { decodeRecords, encodeRecords } from './log/record.js';
export { DEFAULT_STORAGE_TUNING, type StorageOptions, type StorageTuning } from './options.js';
export type * from './storage.js';
export { nodeDisk } from './disk/node-disk.js';
export { setAside } from './directory.js';
export { openStorage } from './open.js';
