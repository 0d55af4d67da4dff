export const DEFAULT_MACHINE_TUNING = {
  /** Slots in memory, at about 250 bytes each. Local to a node: it never changes what apply does. */
  cacheSlots: 32_768,
  /** A step of work, in the units of the meter. It must be the same on every replica. */
  stepBudget: 16_384,
  /** Deduplication ids that are indexed in memory, in up to 32 MiB. The same on every replica. */
  indexedIds: 3_000_000,
};

export type MachineTuning = typeof DEFAULT_MACHINE_TUNING;
