import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Server } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import type { Broker, Gateway } from '../model/broker.js';
import type { PushFormat } from '../model/push.js';
import type { SingleSignOn } from '../model/sign-on.js';
import type { DuplexCall } from './grpc/duplex-call.js';
import type { InboundBudget } from './limits/inbound-budget.js';
import type { OutboundBudget } from './limits/outbound-budget.js';
import type { Members } from '../model/members.js';
import type { Ports } from './ports.js';

/** What a door may tell operators of its own node. */
export interface NodeFacts {
  readonly host: string;
  readonly dataDir: string;
  readonly isSecure: boolean;
  /** Whether it encrypts what it stores. */
  readonly isEncrypted: boolean;
  /** Those that clients can reach. */
  ports(): Partial<Ports>;
  isSpaceLow(): boolean;
  /** Publishes stop when about this much of the disk is left. */
  spaceLimit(): number;
  /** How many files and sockets it may have open. */
  readonly descriptors: number;
  /** Infinity without TLS. */
  certificateEndTime(): number;
}

export interface DoorContext {
  readonly gateway: Gateway;
  /** For the door's own needs, such as its signing key. Nothing done for a client goes through it. */
  readonly system: Broker;
  readonly singleSignOn?: SingleSignOn;
  readonly inbound: InboundBudget;
  /** The server counts what goes out by gRPC and HTTP. A door counts what it writes to a socket. */
  readonly outbound: OutboundBudget;
  readonly logger: Logger;
  /** Those of a topic that a client creates by using it. Zero creates none. */
  readonly autoPartitions: number;
  /** Wherry's release. */
  readonly version: string;
  readonly members: Members;
  readonly node: NodeFacts;
}

/** A protocol. The server owns the listeners and TLS, and hands each door what is meant for it. */
export interface Door {
  /** Adds its services to the gRPC port. */
  registerGrpc?(server: Server): void;
  /** Its two-way calls on that port, by path. */
  readonly grpcStreams?: Readonly<Record<string, (call: DuplexCall) => void>>;
  /** Serves a connection to the door's own port. */
  accept?(socket: Socket): void;
  /** Serves a request to the HTTP port, or returns false, with the body unread, if it is not this door's. */
  handleHttp?(request: IncomingMessage, response: ServerResponse): boolean;
  handleUpgrade?(request: IncomingMessage, socket: Duplex, head: Buffer): boolean;
  readonly pushFormats?: Readonly<Record<string, PushFormat>>;
  /** The node is stopping: finishes what is under way, and ends connections as the protocol asks. */
  close(): Promise<void>;
}
