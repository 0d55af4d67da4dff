import type { PublishResult } from '#gen/api';
import { checkAtMost } from '../../model/checks.js';
import { WherryError } from '../../model/errors.js';
import { joinResults, type Publish } from '../../model/messaging.js';
import { DEFAULT_NAMESPACE } from '../../model/names.js';
import type { CommandSequencer } from '../command-sequencer.js';
import type { BrokerCore } from '../core.js';
import { encodeBatches, numberedWrite } from '../write-encoding.js';

/** The copies, over all subscriptions, that one part of a publish makes, and one atomic batch. */
const PART_COPIES = 50_000;
export const ATOMIC_COPIES = 500_000;

/** An estimate, from this node's copy of the bindings, whatever filters say. */
function widestFanOut(
  { state: { catalog } }: BrokerCore,
  { to, destination, messages }: Publish,
): number {
  const namespace = destination.namespace || DEFAULT_NAMESPACE;
  const topic = to === 'topic' && catalog.findTopic({ namespace, name: destination.name });
  if (!topic) return 1;
  let widest = 1;
  for (const message of messages) {
    const { targets, usedKeys } = catalog.router.route(topic, message);
    widest = Math.max(widest, targets?.length ?? 0);
    if (!usedKeys) break;
  }
  return widest;
}

export function copiesOf(core: BrokerCore, publishes: readonly Publish[]): number {
  return publishes.reduce((sum, each) => sum + widestFanOut(core, each) * each.messages.length, 0);
}

export function checkAtomicCopies(core: BrokerCore, publishes: readonly Publish[]): void {
  const copies = copiesOf(core, publishes);
  checkAtMost('messages', 'The batch', copies, ATOMIC_COPIES, 'copies of messages');
}

/** Apply at level 1 makes all of a command's copies at once, so a wide publish is logged in parts. */
export function partSizeOf(core: BrokerCore, publish: Publish): number {
  return Math.max(1, Math.floor(PART_COPIES / widestFanOut(core, publish)));
}

/** The sequencer must be held. */
export async function publishInParts(
  { core, connection }: CommandSequencer,
  publish: Publish,
  size: number,
): Promise<PublishResult[]> {
  const { messages, publisher } = publish;
  let whole: PublishResult | undefined;
  for (let start = 0; start < messages.length; start += size) {
    const part = messages.slice(start, start + size);
    const { batches, payload } = encodeBatches([{ ...publish, messages: part }]);
    const command = Object.assign(numberedWrite(publisher), {
      batches,
      partStart: start,
      moreParts: start + size < messages.length,
    });
    const [result] = await core
      .run('write', command, connection, payload)
      .catch((error: WherryError) => {
        const message = `The first ${start} messages were published, and the rest may not be. ${error.message}`;
        throw start === 0 ? error : new WherryError('UNKNOWN', message);
      });
    // The state machine joins a numbered batch's results itself, and gives them once it has all.
    if (result && publisher) return [result];
    if (result) whole = whole ? joinResults(whole, start, result, start + part.length) : result;
  }
  return [whole!];
}
