/** What Node must be started with to run a node; the head of main.ts has them too. */
export const RUNTIME_FLAGS: readonly string[] = [
  // V8 would let the heap grow to four times what is live; without the floor, a small heap is then
  // collected whole too often. No flag caps it, so no load ends the node for lack of room.
  '--initial-old-space-size=96',
  '--heap-growing-percent=60',
  '--max-semi-space-size=8',
  // Four compilers at once keep the main thread from a core, and each holds its own part of the C heap.
  '--v8-pool-size=1',
  // A minor collection, and the freeing of its buffers, must not wait for that one thread.
  '--no-parallel-scavenge',
  '--no-concurrent-array-buffer-sweeping',
  // What runs once a commit would take ten seconds to be optimised. Later releases have a quicker
  // compiler for that, and refuse the flag.
  ...(process.version.startsWith('v20.') ? ['--interrupt-budget=16384'] : []),
];
