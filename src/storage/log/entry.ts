export interface Position {
  readonly index: number;
  readonly term: number;
}

export interface Entry extends Position {
  /** Opaque, and never changed or reused by anyone. */
  readonly data: Buffer;
}

/** `starts` has the first entry of each term, in order. */
export function termIn(starts: readonly Position[], index: number): number | undefined {
  return starts.findLast((start) => start.index <= index)?.term;
}
