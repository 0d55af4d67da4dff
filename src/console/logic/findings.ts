import type { Described } from '../api/types.js';
import { age, count, plural, rate } from './format.js';
import { recentRate, type Sample } from './history.js';

const RECENT_ERROR_MS = 300_000;

interface Finding {
  readonly tone: 'bad' | 'warn' | 'info';
  readonly title: string;
  readonly detail: string;
}

/** Why a subscription's messages are waiting, gravest first. */
export function findingsOf(
  described: Described,
  samples: readonly Sample[],
  now: number,
): Finding[] {
  const findings = [
    ...ofSettings(described),
    ...ofConsumers(described, samples),
    ...ofMessages(described, now),
  ];
  return ['bad', 'warn', 'info'].flatMap((tone) => findings.filter((each) => each.tone === tone));
}

function* ofSettings({ subscription, stats, diagnosis }: Described): Generator<Finding> {
  const { paused, maxMessages, maxDeliveriesPerSecond, overflow } = subscription!;
  const { ready, delayed, blocked } = stats!;
  if (diagnosis!.deadLetterTargetMissing)
    yield {
      tone: 'bad',
      title: 'Its dead-letter target does not exist',
      detail: 'Failed messages are parked here until you create it, or name another.',
    };
  if (subscription!.detached)
    yield { tone: 'bad', title: 'It is detached', detail: 'Consumers and pulls are refused.' };
  if (paused)
    yield {
      tone: 'warn',
      title: 'Delivery is paused',
      detail: 'It still takes publishes. Resume it to deliver them.',
    };
  if (typeof maxMessages === 'number' && ready + delayed + blocked >= Math.max(maxMessages, 1)) {
    const effect = overflow === 'OVERFLOW_DROP_OLDEST' ? 'push out the oldest' : 'are refused';
    yield {
      tone: 'bad',
      title: 'It is full',
      detail: `Its limit is ${plural(maxMessages, 'message')}, so new ones ${effect}.`,
    };
  }
  if (!paused && maxDeliveriesPerSecond > 0 && ready > maxDeliveriesPerSecond)
    yield {
      tone: 'info',
      title: 'Delivery is rate-limited',
      detail: `Its settings allow ${rate(maxDeliveriesPerSecond)}.`,
    };
}

function* ofConsumers(
  { subscription, stats, diagnosis }: Described,
  samples: readonly Sample[],
): Generator<Finding> {
  const { ready, leased, consumers } = stats!;
  const silent = diagnosis!.consumers.filter((consumer) => consumer.silent).length;
  if (silent > 0)
    yield {
      tone: 'warn',
      title: `${plural(silent, 'consumer')} gone silent`,
      detail: 'One that lets a lease run out may be frozen. It gets no more until it shows life.',
    };
  if (subscription!.paused || ready === 0) return;
  const [arriving = 0, leaving = 0] = [
    recentRate(samples, 'published'),
    recentRate(samples, 'acked'),
  ];
  // A client that pulls is no consumer between its pulls, but its leases and acks show.
  if (consumers === 0 && leased === 0 && leaving === 0 && !subscription!.push) {
    yield {
      tone: 'bad',
      title: 'Nothing is consuming',
      detail: `No consumer is connected to take the ${plural(ready, 'ready message')}. Start one.`,
    };
    return;
  }
  const active = diagnosis!.consumers.filter((consumer) => consumer.active);
  if (
    active.length > 0 &&
    active.every((each) => each.maxMessages > 0 && each.leased >= each.maxMessages)
  )
    yield {
      tone: 'warn',
      title: 'Every consumer is at its limit',
      detail:
        'Each holds all the unacknowledged messages it asked for. Add consumers or raise their limit.',
    };
  if (arriving > leaving * 1.1 && stats!.backlogMessages > samples.slice(-5)[0]!.backlog)
    yield {
      tone: 'warn',
      title: 'Messages arrive faster than they are acked',
      detail: `${rate(arriving)} come in and ${rate(leaving)} are acked.`,
    };
}

function* ofMessages(
  { subscription, stats, diagnosis }: Described,
  now: number,
): Generator<Finding> {
  const { backlogMessages, parked, blocked, delayed } = stats!;
  const [error] = diagnosis!.errors;
  const [stuck] = diagnosis!.stuckKeys;
  if (error && backlogMessages > parked && now - error.time < RECENT_ERROR_MS) {
    const title = subscription!.push ? 'Pushes are failing' : 'Attempts are failing';
    yield { tone: 'warn', title, detail: `${age(error.time, now)} ago: ${error.error}` };
  }
  if (stuck)
    yield {
      tone: 'bad',
      title: 'An ordering key is stuck',
      detail: `Message ${stuck.messageId} holds up "${stuck.key}" after ${plural(stuck.attempts, 'attempt')}.`,
    };
  else if (blocked > 0)
    yield {
      tone: 'info',
      title: `${count(blocked)} in line behind an ordering key`,
      detail: 'Each waits for an earlier message of its key.',
    };
  if (parked > 0)
    yield {
      tone: 'warn',
      title: `${plural(parked, 'message')} parked`,
      detail:
        'They failed for good. See why under Dead letters, and redrive them once that is fixed.',
    };
  if (delayed > 0)
    yield {
      tone: 'info',
      title: `${plural(delayed, 'message')} delayed`,
      detail: 'They wait for their delivery time, or back off after a failed attempt.',
    };
}
