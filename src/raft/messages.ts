export interface Entry {
  readonly index: number;
  readonly term: number;
  readonly data: Buffer;
}

/** The numbers go over the wire. */
export const MessageType = {
  /** Would you vote for a log that ends at `index`, `logTerm`? `term` is the one proposed. */
  preVote: 1,
  preVoteReply: 2,
  vote: 3,
  voteReply: 4,
  /** `entries` follow `index`, `logTerm`. With none, it is a probe. */
  append: 5,
  /** Synced up to `index`; or `rejected` at `index`, and the logs may agree at `hint`, `logTerm`. */
  appendReply: 6,
  /** `index` is the end of the leader's log. */
  heartbeat: 7,
  heartbeatReply: 8,
  /** Only `commit`. It gets no reply. */
  commit: 9,
  read: 10,
  /** The read numbered `round` must wait for `index`. */
  readReply: 11,
  /** Leadership is being handed to you. */
  campaignNow: 12,
} as const;

export type MessageType = (typeof MessageType)[keyof typeof MessageType];

const NO_ENTRIES: readonly Entry[] = [];

/** One shape for all types keeps the hot path monomorphic. */
export class Message {
  readonly type: MessageType;
  readonly term: number;
  readonly index: number;
  readonly logTerm: number;
  readonly commit: number;
  readonly hint: number;
  readonly round: number;
  readonly rejected: boolean;
  /** On a vote: the leader asked for this election. */
  readonly forced: boolean;
  /** On a granted vote: the voter's log may have lost entries that it had confirmed. */
  readonly logTruncated: boolean;
  /** On an append reply: someone here is waiting, so do not leave the commit to the next heartbeat. */
  readonly eager: boolean;
  readonly entries: readonly Entry[];

  constructor(type: MessageType, term: number, fields: MessageFields = {}) {
    this.type = type;
    this.term = term;
    this.index = fields.index ?? 0;
    this.logTerm = fields.logTerm ?? 0;
    this.commit = fields.commit ?? 0;
    this.hint = fields.hint ?? 0;
    this.round = fields.round ?? 0;
    this.rejected = fields.rejected ?? false;
    this.forced = fields.forced ?? false;
    this.logTruncated = fields.logTruncated ?? false;
    this.eager = fields.eager ?? false;
    this.entries = fields.entries ?? NO_ENTRIES;
  }
}

export type MessageFields = Partial<Omit<Message, 'type' | 'term'>>;
