import { setTimeout as sleep } from 'node:timers/promises';
import { Migrate } from '#gen/state';
import type { BrokerCore } from '../core.js';

const COMMANDS_UNDER_WAY = 200;
/** By then, all that was written for level 1 and was still on its way has been applied. */
const SECOND_PASS_MS = 5000;

/** For a leader at level 2: stores the fields that doors' extras stood for, so that apply sees them. */
export async function storeLiftedSettings(core: BrokerCore): Promise<void> {
  try {
    await pass(core);
    await sleep(SECOND_PASS_MS, undefined, { ref: false });
    await pass(core);
  } catch {
    // It has lost the lead, and the next leader starts again.
  }
}

async function pass(core: BrokerCore): Promise<void> {
  if (core.stopped || !core.replica.isLeader) return;
  const { migration, state } = core;
  const commands: Migrate[] = [];
  for (const { settings } of state.catalog.topicsById.values()) {
    const lifted = migration.topic(settings);
    if (lifted !== settings)
      commands.push(new Migrate({ topic: migration.topicToStore(lifted, false) }));
  }
  for (const { settings, isSubscription } of state.queues.values()) {
    const lifted = isSubscription ? migration.subscription(settings) : settings;
    if (lifted !== settings)
      commands.push(new Migrate({ subscription: migration.subscriptionToStore(lifted, false) }));
  }
  while (commands.length > 0)
    await Promise.all(
      commands.splice(0, COMMANDS_UNDER_WAY).map((each) => core.run('migrate', each)),
    );
}
