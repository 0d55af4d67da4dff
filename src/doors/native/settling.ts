import { Action, SettleException, SettleResponse } from '#gen/api';
import type { SettleRequest } from '#gen/api';
import { parseAckId } from '../../model/ack-id.js';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import type { Settle } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { invalid } from './operation.js';

/** Comes before `toSettle`, since a few bytes of ranges can name billions of deliveries. */
export function checkSettleCount(requests: readonly SettleRequest[]): void {
  let count = 0;
  for (const { ackIds, ranges } of requests) {
    count += Math.max(
      1,
      ranges.reduce((sum, range) => sum + range.count, ackIds.length),
    );
  }
  if (count > LIMITS.settleMessages) {
    const message = `One request can settle ${LIMITS.settleMessages} deliveries, not ${count}. Split it.`;
    throw new WherryError('TOO_LARGE', message);
  }
}

export function toSettle(subscription: Ref, request: SettleRequest): Settle {
  const { action, durationMs, error } = request;
  if (action === Action.ACTION_UNSPECIFIED || !(action in Action)) {
    throw invalid('action', 'Say which action to take, such as ACTION_ACK.');
  }
  const deliveries = request.ackIds.map(parseAckId);
  for (const { subscriptionId, lease, firstPosition, count } of request.ranges) {
    for (let offset = 0; offset < count; offset++) {
      deliveries.push({ subscriptionId, position: firstPosition + offset, lease });
    }
  }
  const amendment = request.amendment ?? undefined;
  return {
    subscription,
    action,
    deliveries,
    durationMs: durationMs ?? undefined,
    error,
    amendment,
    lazy: request.lazy,
  };
}

export async function settle(
  broker: Broker,
  subscription: Ref,
  request: SettleRequest,
): Promise<SettleResponse> {
  const settlement = toSettle(subscription, request);
  const failed = [...(await broker.settle(settlement))];
  return new SettleResponse({
    done: settlement.deliveries.length - failed.length,
    exceptions: failed.map(([index, outcome]) => new SettleException({ index, outcome })),
  });
}
