/** Stored bytes are not what was written. The disk itself may work, so the node can be rebuilt. */
export class DamageError extends Error {
  override readonly name = 'DamageError';
}

/** The damage is within one file of the log, so intact copies of its entries can mend it. */
export class DamagedEntryError extends DamageError {}

/** The files are as they were written, and the program is wrong. Other replicas would be no better. */
export class InvariantError extends Error {
  override readonly name = 'InvariantError';
}

export function hasErrorCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}

export function isDiskFull(error: unknown): boolean {
  return hasErrorCode(error, 'ENOSPC', 'EDQUOT');
}

/** It says nothing about the disk or the files, and passes. */
export function isOutOfDescriptors(error: unknown): boolean {
  return hasErrorCode(error, 'EMFILE', 'ENFILE');
}
