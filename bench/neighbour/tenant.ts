// The tenant that must not notice its neighbour. It has a thread of its own, so that the
// neighbour's work in the client is not timed as the broker's.
import { once } from 'node:events';
import { parentPort, workerData } from 'node:worker_threads';
import { happens, sleep } from '../../cluster/harness/wait.js';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { hasCode, messageOf } from '../../src/model/errors.js';

const RATE_PER_MS = 1;
const TICK_MS = 5;
const BODY = Buffer.alloc(1024, 't');
const WARM_UP_MS = 1000;
const VISIT_MS = 500;
const PATIENCE_MS = 5000;

export interface TenantPlan {
  /** The leader's is first. */
  readonly addresses: readonly string[];
  readonly options: ConnectOptions;
  /** Every disk is full, so a refusal is the right answer. */
  readonly expectsRefusals: boolean;
}

export interface TenantReport {
  readonly errors: readonly string[];
  readonly slowestMs: number;
  readonly rate: number;
}

const { addresses, options, expectsRefusals } = workerData as TenantPlan;
const errors: string[] = [];
const unreceived = new Set<string>();
const receivedEarly = new Set<string>();
let [sent, settled, confirmed, slowestMs] = [0, 0, 0, 0];
let ending = false;

function fail(error: unknown): void {
  if (!expectsRefusals || !hasCode(error, 'REFUSED')) errors.push(messageOf(error));
}

function open(address: string): Promise<Client> {
  return connect(address, { ...options, discover: false, timeoutMs: PATIENCE_MS, onError: fail });
}

async function publish(client: Client): Promise<void> {
  const start = performance.now();
  sent++;
  try {
    const { id } = await client.publish('orders', BODY);
    confirmed++;
    if (!receivedEarly.delete(id)) unreceived.add(id);
  } catch (error) {
    fail(error);
  }
  settled++;
  slowestMs = Math.max(slowestMs, performance.now() - start);
}

/** A new client of the tenant must be able to connect to each node, and to wait in a pull there. */
async function keepVisiting(): Promise<void> {
  for (let turn = 0; !ending; turn++) {
    let visitor: Client | undefined;
    try {
      visitor = await open(addresses[turn % addresses.length]!);
      await visitor.pull('quiet', { waitMs: 100 });
    } catch (error) {
      errors.push(`a new client: ${messageOf(error)}`);
    }
    await visitor?.close();
    await sleep(VISIT_MS);
  }
}

const client = await open(addresses[0]!);
await client.createTopic('orders');
await client.createSubscription('billing', { topic: 'orders' });
await client.createSubscription('quiet');
const consumer = client.consume(
  'billing',
  ({ id }) => unreceived.delete(id) || receivedEarly.add(id),
  { maxInFlight: 1000 },
);
await consumer.ready;

const start = performance.now();
const timer = setInterval(() => {
  while (sent < (performance.now() - start) * RATE_PER_MS) void publish(client);
}, TICK_MS);
const visiting = keepVisiting();
await sleep(WARM_UP_MS);
slowestMs = 0;
parentPort!.postMessage('ready');

await once(parentPort!, 'message');
ending = true;
clearInterval(timer);
const seconds = (performance.now() - start) / 1000;
await visiting;
if (!(await happens(() => settled === sent && unreceived.size === 0, 2 * PATIENCE_MS)))
  errors.push(`${sent - settled} publishes had no answer, and ${unreceived.size} did not arrive`);
parentPort!.postMessage({ errors, slowestMs, rate: confirmed / seconds } satisfies TenantReport);
