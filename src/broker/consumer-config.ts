import { Terms } from '#gen/state';
import { checkWhole, invalid } from '../model/checks.js';
import { LIMITS } from '../model/limits.js';
import type { ConsumeOptions } from '../model/messaging.js';

const NAME_CHARS = 200;

export type TermsOptions = Omit<ConsumeOptions, 'onReadable' | 'onEnd' | 'onSilent' | 'resume'> & {
  readonly pushes?: boolean;
};

export function termsOf(options: TermsOptions): Terms {
  const {
    leaseMs,
    owned = false,
    maxMessages,
    maxBytes = 0,
    maxPerKey = 1,
    priority = 0,
    shared,
  } = options;
  const untimed = leaseMs === Infinity;
  if (untimed && !owned)
    throw invalid('leaseMs', 'only a lease that is owned by its connection can be endless');
  if (!untimed) checkWhole('leaseMs', leaseMs, 0, LIMITS.leaseMs);
  checkWhole('maxMessages', maxMessages, 0, Number.MAX_SAFE_INTEGER);
  checkWhole('maxBytes', maxBytes, 0, Number.MAX_SAFE_INTEGER);
  checkWhole('maxPerKey', maxPerKey, 0, Number.MAX_SAFE_INTEGER);
  checkWhole('priority', priority, -(2 ** 31), 2 ** 31 - 1);
  checkWhole('shared.id', shared?.id, 1, 2 ** 32 - 1);
  checkWhole('shared.maxMessages', shared?.maxMessages, 0, 2 ** 32 - 1);
  const terms = new Terms();
  terms.maxMessages = Math.min(maxMessages || Infinity, LIMITS.inFlightMessages);
  terms.maxBytes = maxBytes;
  terms.leaseMs = untimed ? null : (leaseMs ?? null);
  terms.untimed = untimed;
  terms.owned = owned;
  terms.maxPerKey = Math.min(maxPerKey, LIMITS.inFlightMessages);
  terms.name = (options.name ?? '').slice(0, NAME_CHARS);
  terms.priority = priority;
  terms.exclusive = options.exclusive === true;
  terms.pushes = options.pushes === true;
  terms.alternates = options.alternates === true;
  terms.pool = shared?.id ?? 0;
  terms.poolMessages = shared?.maxMessages ?? 0;
  return terms;
}
