// What the two protocols of groups have in common.
import { int32, string } from '../wire/fields.js';

export const MEMBERS_MAX = 2000;
/** What it costs to keep a member, beside what it sent. */
export const MEMBER_BYTES = 1024;

/** The coordinator, as one of its groups sees it. */
export interface GroupHost {
  /** Stores the group. No answer goes out until that is done. */
  save(): void;
  /** For how long the members of a stored group have been able to reach this coordinator. */
  readonly reachableForMs: number;
}

export interface Caller {
  readonly clientId: string;
  readonly clientHost: string;
}

/** Who says that it commits. A generation of -1 with no member is a reader outside the group. */
export interface Committer {
  readonly generation: number;
  readonly memberId: string;
  readonly instanceId: string | null;
  readonly isTransactional: boolean;
}

/** Neither kind waits for anything: the coordinator does the storing. */
export interface LiveGroup {
  readonly type: 'classic' | 'consumer';
  readonly protocolType: string;
  readonly generation: number;
  readonly state: string;
  readonly memberCount: number;
  /** It has no members, and expects none. */
  readonly isIdle: boolean;
  readonly heldBytes: number;
  /** Undefined if its members are not consumers. */
  subscribedTopics(): string[] | undefined;
  /** Throws unless a member of the current generation commits. */
  checkCommit(committer: Committer): void;
  encode(): Buffer;
  /** Ends its timers, and fails what waits. */
  close(): void;
}

export const STORED_DIALECT = { version: 0, flexible: true };

export const STORED_MEMBER = {
  id: string,
  instanceId: string.nullable(),
  clientId: string,
  clientHost: string,
  rebalanceTimeoutMs: int32,
};

/** How the model's `Group.protocol` names the kind of a group. */
export function protocolOf({ type, protocolType }: Kind): string {
  return type === 'consumer' ? type : `classic/${protocolType}`;
}

export function isKafkaProtocol(protocol: string): boolean {
  return protocolOf(kindOf(protocol)) === protocol;
}

export function kindOf(protocol: string): Kind {
  if (protocol === 'consumer') return { type: protocol, protocolType: protocol };
  return { type: 'classic', protocolType: protocol.replace(/^classic\//, '') };
}

type Kind = Pick<LiveGroup, 'type' | 'protocolType'>;
