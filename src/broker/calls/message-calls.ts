import { setImmediate as nextTurn } from 'node:timers/promises';
import { CancelScheduled, SetKeyState } from '#gen/state';
import { checkAtMost, checkText } from '../../model/checks.js';
import { needsUpgrade } from '../../model/feature-level.js';
import { LIMITS } from '../../model/limits.js';
import type { Ref } from '../../model/names.js';
import { PAGE_SLOTS } from '../../state/backlog/page-codec.js';
import { readDocument } from '../../state/catalog/documents.js';
import { keyStateRef } from '../../state/catalog/key-states.js';
import { isScheduled, SCHEDULED_STATES } from '../../state/operations/scheduled.js';
import { checkPositions, nameOf } from '../write-encoding.js';
import { type OptionsOf, ResourceCalls } from './resource-calls.js';

/** What one turn of the event loop looks through. */
const SCAN_SLOTS = 32 * PAGE_SLOTS;

/** A connection's calls on scheduled messages, and on the state of ordering keys. */
export abstract class MessageCalls extends ResourceCalls {
  /** It looks from the newest back, as those that are asked for were mostly just published. */
  async findScheduled(
    subscription: Ref,
    { ids, topic = '' }: OptionsOf<'findScheduled'>,
  ): Promise<Map<number, number>> {
    checkPositions('ids', ids);
    const name = nameOf('subscription', subscription);
    const [wanted, found] = [new Set(ids), new Map<number, number>()];
    let end = await this.lookUp({}, ({ catalog }) => catalog.served(name).backlog.nextPosition);
    for (let span = PAGE_SLOTS; found.size < wanted.size; span = SCAN_SLOTS) {
      const { catalog, pager, now } = this.sequencer.core.state;
      const { backlog } = catalog.served(name);
      if (end <= (backlog.find(SCHEDULED_STATES, 0, 1)[0]?.position ?? Infinity)) break;
      end = Math.max(0, end - span);
      for (const slot of backlog.find(SCHEDULED_STATES, end, span))
        if (wanted.has(slot.id) && isScheduled(slot, topic, now)) found.set(slot.id, slot.position);
      pager.trim();
      await nextTurn();
    }
    return found;
  }

  async cancelScheduled(
    subscription: Ref,
    { positions, topic }: OptionsOf<'cancelScheduled'>,
  ): Promise<number> {
    if (this.sequencer.core.isLevel1) throw needsUpgrade('cancelScheduled');
    checkPositions('positions', positions);
    const name = nameOf('subscription', subscription);
    const command = new CancelScheduled({ subscription: name, positions: [...positions], topic });
    return this.sequencer.run('cancelScheduled', command);
  }

  async getKeyState(subscription: Ref, key: string): Promise<Uint8Array | undefined> {
    const name = nameOf('subscription', subscription);
    return this.lookUp({}, ({ catalog }) =>
      readDocument(catalog, keyStateRef(catalog.subscription(name), key)),
    );
  }

  async setKeyState(subscription: Ref, key: string, data: Uint8Array | undefined): Promise<void> {
    if (this.sequencer.core.isLevel1) throw needsUpgrade('keyState');
    checkText('key', key, LIMITS.keyBytes);
    checkAtMost('data', "A key's state", data?.length ?? 0, LIMITS.documentBytes);
    if (data) this.disk.check(data.length, false);
    const name = nameOf('subscription', subscription);
    await this.sequencer.run('setKeyState', new SetKeyState({ subscription: name, key, data }));
  }
}
