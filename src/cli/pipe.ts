// A write to a pipe succeeds whether or not anyone will read it. These tell as much as can be told.
import { closeSync, constants, fstatSync, openSync, readSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { unlessAborted } from '../client/transport/deadline.js';
import { write } from './output.js';

/** For a reader that has what it wants to leave. */
const LEAVING_MS = 100;
const POLL_MS_MAX = 50;
/** What Linux lets a pipe hold. */
const PIPE_BYTES_MAX = 1024 * 1024;

export function outputIsPipe(): boolean {
  const stats = fstatSync(process.stdout.fd);
  return stats.isFIFO() || stats.isSocket();
}

/** Standard output, when another program reads it. Each method fails with EPIPE if that has gone. */
export class Pipe {
  /** Whether it has been seen to be empty. A single line then needs no pause. */
  isTransparent = false;
  private readonly scratch = Buffer.allocUnsafe(PIPE_BYTES_MAX);

  /** The signal ends every wait. */
  constructor(private readonly signal: AbortSignal) {}

  /**
   * Resolves once the reader has taken all of it. Only a write can tell that it is still there,
   * so the last line is held back until it has had time to leave.
   */
  async hand(lines: string | Buffer, lastLine: string | Buffer): Promise<void> {
    if (lines.length > 0) {
      await this.write(lines);
      await this.emptied();
      await this.letLeave();
    }
    await this.write(lastLine);
    if (!(await this.emptied())) await this.letLeave();
  }

  private write(data: string | Buffer): Promise<void> {
    return unlessAborted(write(data), this.signal);
  }

  private async letLeave(): Promise<void> {
    await sleep(LEAVING_MS, undefined, { signal: this.signal });
    // A socket answers even this, though a true pipe does not.
    writeSync(process.stdout.fd, '');
  }

  /** Resolves with false at once where there is no way to see. */
  private async emptied(): Promise<boolean> {
    for (let waitMs = 1; ; waitMs = Math.min(2 * waitMs, POLL_MS_MAX)) {
      await sleep(waitMs, undefined, { signal: this.signal });
      const unread = this.takeBack();
      if (unread === undefined) return false;
      if (unread.length === 0) return (this.isTransparent = true);
      await this.write(unread);
    }
  }

  /** Node cannot ask how much a pipe holds, but on Linux its writer can open the other end too. */
  private takeBack(): Buffer | undefined {
    let end: number;
    try {
      end = openSync(
        `/proc/self/fd/${process.stdout.fd}`,
        constants.O_RDONLY | constants.O_NONBLOCK,
      );
    } catch {
      return undefined;
    }
    try {
      return this.scratch.subarray(0, readSync(end, this.scratch));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return Buffer.alloc(0);
      throw error;
    } finally {
      closeSync(end);
    }
  }
}
