/** Replaces text that occurs exactly once in a file under dist/src. */
export interface Patch {
  readonly file: string;
  readonly find: string;
  readonly replace: string;
}

export interface Bug {
  readonly name: string;
  readonly patches: readonly Patch[];
  /** The faults under which chaos should catch it. Without any, the simulator must. */
  readonly faults?: string;
  /** Default: those of the SDK. */
  readonly loads?: string;
  readonly shards?: number;
  /** What the catcher must say, so that a failure for any other reason does not count. */
  readonly symptom: RegExp;
}

export const BUGS: readonly Bug[] = [
  {
    name: 'no-sync',
    patches: [
      {
        file: 'storage/log/segment-writer.js',
        find: 'return this.#file.sync();',
        replace: 'return Promise.resolve();',
      },
      { file: 'storage/log/segment-writer.js', find: 'this.#file.syncInline();', replace: '' },
    ],
    faults: 'power-loss-all',
    symptom: /FAILED \(safety\)|FAILED \(liveness\).*damage/i,
  },
  {
    name: 'confirm-before-majority',
    patches: [
      {
        file: 'raft/leadership.js',
        find: 'this.#majority(host.log.syncedIndex, (follower) => follower.match)',
        replace: 'host.log.syncedIndex',
      },
    ],
    faults: 'partition-silent,kill-leader',
    symptom: /FAILED \(safety\)/,
  },
  {
    name: 'vote-not-saved',
    patches: [
      {
        file: 'storage/node-storage.js',
        find: 'manifest.update({ term, votedFor })',
        replace: 'manifest.update({ term })',
      },
    ],
    symptom: /leads by unsaved votes|both lead term/,
  },
  {
    name: 'ack-state-dropped-from-snapshots',
    patches: [
      {
        file: 'storage/snapshot/reader.js',
        find: 'for await (const rows of this.#rows.batches()) {',
        replace: `for await (const all of this.#rows.batches()) {
          const rows = all.filter(([key]) => !key.startsWith('q/p'));`,
      },
      // The receiver would refuse such a snapshot, so its check goes too.
      {
        file: 'storage/snapshot/writer.js',
        find: 'this.#digest === checkpoint.digest',
        replace: 'true',
      },
    ],
    faults: 'wiped-disk',
    // From a node's log, since the verdict has only the step of its rebuild that it had come to.
    symptom: /FAILED \(safety\)|rows do not add up to the digest/,
  },
  {
    name: 'offsets-of-aborted-transaction-kept',
    patches: [
      {
        file: 'state/streams/transactions.js',
        find: 'outcome === COMMITTED ? row.groups : []',
        replace: 'row.groups',
      },
    ],
    faults: 'kill-leader',
    loads: 'kafka-transactions',
    symptom: /FAILED \(safety\): kafka-transactions: \d+ lost/,
  },
  {
    name: 'live-segment-deleted',
    patches: [
      {
        file: 'storage/reclaimer.js',
        find: 'segment.liveBytes === 0',
        replace: 'segment.liveBytes < segment.bytes / 2',
      },
    ],
    faults: 'kill-follower',
    symptom: /FAILED \(safety\)|FAILED \(liveness\).*(entr|damage)/i,
  },
  {
    name: 'outbox-repeats-stored',
    patches: [
      {
        file: 'state/shards/arrivals.js',
        find: 'slot.position < watermark.next',
        replace: 'false',
      },
    ],
    faults: 'zone-killed,kill-all',
    shards: 6,
    loads: 'fan-out',
    symptom: /FAILED \(safety\).*stored twice/,
  },
  {
    name: 'move-leaves-a-message',
    patches: [
      {
        file: 'state/shards/takeover.js',
        find: 'for (const slot of slots)',
        replace: 'for (const slot of parcel.last ? slots.slice(0, -1) : slots)',
      },
    ],
    faults: 'move',
    shards: 6,
    loads: 'held',
    symptom: /FAILED \(safety\).*lost/,
  },
];
