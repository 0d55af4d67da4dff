/** Smaller ones cost little to allocate. */
export const POOLED_BYTES = 32 * 1024;

/** Four sizes for each doubling. */
function sizeFor(bytes: number): number {
  const step = 2 ** (29 - Math.clz32(bytes));
  return Math.ceil(bytes / step) * step;
}

/**
 * Large buffers, for use again. A new one costs a fault for each page, and brings the next full
 * collection nearer. They are held weakly, so an idle pool empties.
 */
export class BufferPool {
  private readonly bySize = new Map<number, WeakRef<ArrayBufferLike>[]>();
  /** A size tells nothing: Node cuts small buffers from shared slabs, which can be as large. */
  private readonly lent = new WeakSet<ArrayBufferLike>();
  private bytes = 0;

  constructor(private readonly maxBytes: number) {}

  /** At least so long, and not cleared. */
  take(bytes: number): Buffer {
    if (bytes < POOLED_BYTES) return Buffer.allocUnsafe(bytes);
    const taken = this.takeOfSize(sizeFor(bytes));
    this.lent.add(taken.buffer);
    return taken;
  }

  private takeOfSize(size: number): Buffer {
    for (const spare = this.bySize.get(size); spare?.length;) {
      const memory = spare.pop()!.deref();
      this.bytes -= size;
      if (memory) return Buffer.from(memory);
    }
    return Buffer.allocUnsafeSlow(size);
  }

  /** Takes back the whole buffer that this is a part of, if it came from here. Nothing may read any of it again. */
  give({ buffer }: Uint8Array): void {
    const size = buffer.byteLength;
    if (size < POOLED_BYTES || !this.lent.delete(buffer) || size > this.maxBytes) return;
    if (this.bytes + size > this.maxBytes) {
      this.bySize.clear();
      this.bytes = 0;
    }
    const spare = this.bySize.get(size) ?? [];
    this.bySize.set(size, spare);
    spare.push(new WeakRef(buffer));
    this.bytes += size;
  }
}
