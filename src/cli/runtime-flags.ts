/**
 * What Node must be started with to run a node; the head of main.ts has them too. V8 would let the heap
 * grow to four times what is live. Neither flag caps it, so no load ends the node for lack of room.
 */
export const RUNTIME_FLAGS = ['--heap-growing-percent=100', '--max-semi-space-size=16'] as const;
