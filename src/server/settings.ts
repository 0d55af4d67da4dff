import { REPLICAS_MAX } from '../model/cluster.js';
import { SHARDS_MAX } from '../model/shards.js';
import { WherryError } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import { DEFAULT_TUNING, type Tuning } from '../replica/options.js';
import { type Peer } from '../transport/network.js';
import { LOOPBACK } from '../net/loopback.js';
import { DEFAULT_PORTS, DEFAULT_WORKER_PORT, type PortName } from '../net/ports.js';
import {
  between,
  boolean,
  byteSize,
  duration,
  expected,
  formatDuration,
  formatSize,
  hostAndPort,
  kebabCase,
  listOf,
  nonEmpty,
  oneOf,
  type Parse,
  wholeNumber,
} from '../input/values.js';
import { SECURITY_SETTINGS } from './security-settings.js';
import { WORKERS_MAX } from './workers/layout.js';

export const DOOR_NAMES = [
  'grpc',
  'pubsub',
  'amqp',
  'stomp',
  'console',
  'sqs',
  'kafka',
  'management',
] as const;
export type DoorName = (typeof DOOR_NAMES)[number];

export interface Setting<Value> {
  /** What help shows for the value. Without one, the flag alone means true. */
  readonly value?: string;
  readonly help: string;
  readonly parse: Parse<Value>;
  /** As it would be typed. Without one, the setting is undefined unless it is given. */
  readonly default?: string;
  /** In a config file, it is relative to that file. */
  readonly isPath?: boolean;
  readonly advanced?: boolean;
}

const TUNING_HELP: Record<keyof Tuning, string> = {
  heartbeatMs: 'how often a leader shows that it is alive',
  electionMs: 'the silence after which a follower campaigns; the default grows with --heartbeat-ms',
  sessionMs: "the silence after which a node's consumers and exclusive subscriptions are released",
  leaderWaitMs: 'how long a request waits while there is no leader',
  replaceMs: "how long a member is out of reach before its shards' copies are made elsewhere",
  checkpointMs: 'the longest time from a change to the next checkpoint',
  checkpointBytes: 'the most log between two checkpoints',
  entryBytes: 'the size that log entries are packed to',
  segmentBytes: 'the size of a log file',
  trailBytes: 'log kept for a follower that lags; one further behind gets a snapshot',
  reserveBytes: 'disk space set aside for acks and elections',
  maintainMs: 'how often storage checks its space, rewrites sparse files and scrubs',
  scrubBytes: 'how much of its files it checks for damage each time',
  cacheBytes: 'memory for recent log entries; up to six times this while they wait to be applied',
  chunkBytes: 'the size of the pieces of a snapshot',
};

/** Each is a flag (`--data-dir`), a variable (`WHERRY_DATA_DIR`) and a key of the config file. */
export const SETTINGS = {
  dataDir: {
    value: 'dir',
    help: "all of this node's files",
    parse: nonEmpty,
    default: './wherry-data',
    isPath: true,
  },
  name: { value: 'name', help: "this node's name", parse: nodeName, default: 'n1' },
  peers: {
    value: 'n1=host:port,...',
    help: 'the founding members or the cluster to join, this node included; none for one node',
    parse: listOf(peer),
    default: '',
  },
  shards: {
    value: 'count',
    help: 'Raft groups for data, when the cluster is founded; the founders must agree',
    parse: wholeNumber(1, SHARDS_MAX),
    default: '1',
  },
  replicas: {
    value: 'count',
    help: 'copies of each shard (default: every member with one shard, else 3)',
    parse: wholeNumber(1, REPLICAS_MAX),
  },
  zone: {
    value: 'name',
    help: "a failure domain; a shard's copies lie in different ones (default: the node's name)",
    parse: nodeName,
  },
  workers: {
    value: 'count',
    help: 'processes of this node, each a member; they share its client ports and its zone',
    parse: wholeNumber(1, WORKERS_MAX),
    default: '1',
  },
  standby: {
    help: 'join as a standby, which follows the cluster from another site until it is promoted',
    parse: boolean,
    default: 'false',
  },
  rejoin: {
    help: "if it starts with a removed member's data, discard that and join as a new member",
    parse: boolean,
    default: 'false',
    advanced: true,
  },
  host: { value: 'address', help: 'the address to listen on', parse: host, default: LOOPBACK },
  grpcPort: port('grpc', 'the native API, and Pub/Sub over gRPC and REST'),
  httpPort: port('http', 'the console, SQS, SNS, Pub/Sub REST, and STOMP over WebSocket at /ws'),
  amqpPort: port('amqp', 'AMQP 0-9-1 and 1.0'),
  stompPort: port('stomp', 'STOMP'),
  kafkaPort: optionalPort('kafka', 'Kafka'),
  managementPort: optionalPort('management', "RabbitMQ's HTTP API"),
  peerPort: port('peer', 'between nodes'),
  workerPort: {
    value: 'port',
    help: `each of several workers takes two ports from here up (default: ${DEFAULT_WORKER_PORT} with the usual --peer-port, else any free ones)`,
    parse: wholeNumber(1, 65_535 - 2 * WORKERS_MAX),
  },
  metricsPort: port('metrics', '/metrics, /healthz and /readyz'),
  doors: {
    value: 'list',
    help: 'the protocols to serve; the others are not loaded, and the command itself needs grpc',
    parse: listOf(oneOf(DOOR_NAMES)),
    default: DOOR_NAMES.join(),
  },
  tlsCert: file("this node's certificate and its chain, in PEM; every port then speaks TLS"),
  tlsKey: file('its private key, in PEM'),
  tlsCa: file("the authorities that sign this cluster's nodes, in PEM"),
  adminTokenFile: file('one or two tokens with every right; clients then need credentials'),
  metricsTokenFile: file('one or two tokens that can only read /metrics'),
  ...SECURITY_SETTINGS,
  allowAnonymous: {
    help: 'beyond loopback, let any client in with every right',
    parse: boolean,
    default: 'false',
  },
  allowOrigins: {
    value: 'list',
    help: 'web origins, such as https://app.example.com, whose pages and host names may use this node',
    parse: listOf(origin),
    default: '',
  },
  advertiseGrpc: {
    value: 'host:port',
    help: "where clients reach this node's gRPC port (default: its host in --peers, else --host)",
    parse: hostAndPort,
  },
  advertiseKafka: {
    value: 'host:port',
    help: "where Kafka's clients reach this node (default: its host in --peers, else --host)",
    parse: hostAndPort,
  },
  autoPartitions: {
    value: 'count',
    help: 'partitions of a topic that a Kafka client creates by using it; 0 creates none',
    parse: wholeNumber(0, LIMITS.partitions),
    default: '1',
  },
  apply: {
    value: 'file',
    help: 'topics, subscriptions and bindings to create or update at start, as by "wherry apply"',
    parse: nonEmpty,
    isPath: true,
  },
  logLevel: {
    value: 'level',
    help: 'trace, debug, info, warn, error or silent',
    parse: oneOf(['trace', 'debug', 'info', 'warn', 'error', 'silent']),
    default: 'info',
  },
  logFormat: {
    value: 'format',
    help: 'text, json, or auto: text on a terminal',
    parse: oneOf(['auto', 'text', 'json']),
    default: 'auto',
  },
  unsentBytes: {
    value: 'bytes',
    help: 'output that may wait for slow clients before those that have stopped reading are cut off',
    parse: between(byteSize, formatSize(LIMITS.messageBytes)),
    default: formatSize(LIMITS.unsentBytes),
    advanced: true,
  },
  waitingPulls: {
    value: 'count',
    help: 'long polls that may wait at once, at about 40 KiB each',
    parse: wholeNumber(1, LIMITS.waitingPulls),
    default: '2500',
    advanced: true,
  },
  drainMs: {
    value: 'ms',
    help: 'how long a stopping node lets requests finish',
    parse: milliseconds,
    default: '10s',
    advanced: true,
  },
  ...(Object.fromEntries(
    Object.entries(DEFAULT_TUNING).map(([key, value]) => [key, tuning(key, value)]),
  ) as Record<keyof Tuning, Setting<number> & { default: string }>),
} satisfies Record<string, Setting<unknown>>;

type Declared = typeof SETTINGS;
export type SettingKey = keyof Declared;
export type Settings = {
  readonly [Key in SettingKey]:
    | ReturnType<Declared[Key]['parse']>
    | (Declared[Key] extends { default: string } ? never : undefined);
};

/** What one process runs with. */
export type MemberSettings = Settings & {
  /** Only if the node has several. */
  readonly worker?: {
    readonly peerHost: string;
    readonly grpcPort: number;
    readonly grpcAddress: string;
  };
};

export function declaredSettings(): [SettingKey, Setting<unknown>][] {
  return Object.entries(SETTINGS) as [SettingKey, Setting<unknown>][];
}

export function flagOf(key: string): string {
  return `--${kebabCase(key)}`;
}

export function variableOf(key: string): string {
  return `WHERRY_${kebabCase(key).replaceAll('-', '_').toUpperCase()}`;
}

export function tuningOf(settings: Settings): Tuning {
  const keys = Object.keys(DEFAULT_TUNING) as (keyof Tuning)[];
  return Object.fromEntries(keys.map((key) => [key, settings[key]])) as Tuning;
}

/** What no single setting can tell. */
export function checkSettings({ name, peers, standby, heartbeatMs, electionMs }: Settings): void {
  for (const part of ['name', 'address'] as const) {
    const values = peers.map((each) => each[part]);
    const repeated = values.find((value, index) => values.indexOf(value) !== index);
    if (repeated) throw new WherryError('INVALID', `--peers lists the ${part} ${repeated} twice.`);
  }
  if (peers.length > 0 && !peers.some((each) => each.name === name)) {
    const names = peers.map((each) => each.name).join(', ');
    const message = `This node is named "${name}", but --peers lists only ${names}. Set --name, or add this node to --peers.`;
    throw new WherryError('INVALID', message);
  }
  if (standby && peers.length < 2) {
    throw new WherryError(
      'INVALID',
      '--standby needs --peers, with the nodes of the cluster to follow.',
    );
  }
  if (electionMs < 2 * heartbeatMs) {
    throw new WherryError('INVALID', '--election-ms must be at least twice --heartbeat-ms.');
  }
}

function port(name: PortName, help: string): Setting<number> & { default: string } {
  return { value: 'port', help, parse: wholeNumber(1, 65_535), default: `${DEFAULT_PORTS[name]}` };
}

function optionalPort(name: PortName, help: string): Setting<number> {
  const { default: usual, ...setting } = port(name, help);
  return { ...setting, help: `${help} (default: ${usual}, if that is free)` };
}

function file(help: string): Setting<string> {
  return { value: 'file', help, parse: nonEmpty, isPath: true };
}

function origin(text: string): string {
  if (!/^https?:\/\/[^/?#*@]+\/?$/i.test(text) || !URL.canParse(text)) {
    throw expected('an origin, such as http://localhost:3000', text);
  }
  return new URL(text).origin;
}

function tuning(key: string, value: number): Setting<number> {
  const isTime = key.endsWith('Ms');
  return {
    value: isTime ? 'ms' : 'bytes',
    help: TUNING_HELP[key as keyof Tuning],
    // Timers overflow past 31 bits.
    parse: isTime ? between(milliseconds, '1ms', '24d') : byteSize,
    default: isTime ? formatDuration(value) : formatSize(value),
    advanced: true,
  };
}

function milliseconds(text: string): number {
  return duration(text, true);
}

function nodeName(text: string): string {
  if (!/^\w[\w.-]{0,252}$/.test(text)) {
    throw expected('a name of letters, digits, dots, dashes and underscores', text);
  }
  return text;
}

function host(text: string): string {
  const bare = text.replace(/^\[(.*)\]$/, '$1').toLowerCase();
  if (!/^([\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/.test(bare)) {
    throw expected('a host name or IP address, with no port', text);
  }
  return bare;
}

function peer(text: string): Peer {
  const [name, address, ...rest] = text.split('=').map((part) => part.trim());
  if (!name || !address || rest.length > 0) throw expected('name=host:port', text);
  return { name: nodeName(name), address: hostAndPort(address) };
}
