/**
 * What Node must be started with to run a node; the head of main.ts has them too. V8 would let the heap
 * grow to four times what is live; without the floor, a small heap is then collected whole too often.
 * No flag caps it, so no load ends the node for lack of room.
 */
export const RUNTIME_FLAGS = [
  '--initial-old-space-size=96',
  '--heap-growing-percent=60',
  '--max-semi-space-size=16',
] as const;
