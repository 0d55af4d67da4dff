import { Action, SettleOutcome, SettleRequest } from '#gen/api';
import type { SettleResponse } from '#gen/api';
import { deferred } from '../../model/deferred.js';
import { hasCode, WherryError } from '../../model/errors.js';
import type { Caller } from '../transport/caller.js';
import { ACK } from './leased-message.js';
import type { LeasedMessage, Lessor, Verb } from './leased-message.js';

const GROUP_MESSAGES = 10_000;
/** How long acks that hold nothing up wait for more. Each group costs the cluster a commit. */
const LINGER_MS = 10;

/** `repeated` says that an earlier try may have been carried out. */
export interface Settled {
  readonly response: SettleResponse;
  readonly repeated: boolean;
}

export type SendSettle = (request: SettleRequest) => Promise<Settled>;

/** Failures by place in the group, or one for all of it. */
type Failures = Map<number, WherryError> | WherryError;

/** One verb for many messages. */
class Group {
  readonly messages: LeasedMessage[] = [];
  /** The places of those whose callers wait for the outcome themselves. */
  awaited: Set<number> | undefined;
  readonly done = deferred<Failures>();

  constructor(readonly verb: Verb) {}

  takes({ action, durationMs, error, amendment }: Verb): boolean {
    const { verb } = this;
    return (
      action === verb.action &&
      durationMs === verb.durationMs &&
      error === verb.error &&
      amendment === verb.amendment
    );
  }
}

/** Gathers one turn's settlements of one subscription, and sends them as ranges. */
export class Settler {
  private acks: Group | undefined;
  /** These keep their order, and go before the acks: nothing can follow an ack. */
  private others: Group[] = [];
  private scheduled = false;
  private lingering: NodeJS.Timeout | undefined;

  constructor(
    private readonly send: SendSettle,
    private readonly unfinished: Set<Promise<unknown>>,
    private readonly onFailure?: (message: LeasedMessage, verb: Verb, error: WherryError) => void,
    /** Whether so many acks can be late without delaying any delivery. */
    private readonly canLinger?: (acks: number) => boolean,
  ) {}

  /** A failure goes to `onFailure`. The result is for all that were sent together. */
  post(message: LeasedMessage, verb: Verb): Promise<unknown> {
    const group = this.groupFor(verb);
    group.messages.push(message);
    return group.done.promise;
  }

  async settle(message: LeasedMessage, verb: Verb): Promise<void> {
    const group = this.groupFor(verb);
    const index = group.messages.push(message) - 1;
    (group.awaited ??= new Set()).add(index);
    const failures = await group.done.promise;
    const error = failures instanceof Map ? failures.get(index) : failures;
    if (error !== undefined) throw error;
  }

  private groupFor(verb: Verb): Group {
    if (!this.scheduled) setImmediate(() => this.endTurn());
    this.scheduled = true;
    const last = verb === ACK ? this.acks : this.others.at(-1);
    if (last !== undefined && (verb === ACK || last.takes(verb))) {
      if (last.messages.length < GROUP_MESSAGES) return last;
      this.flush();
    }
    const group = new Group(verb);
    if (verb === ACK) this.acks = group;
    else this.others.push(group);
    this.unfinished.add(group.done.promise);
    return group;
  }

  private endTurn(): void {
    this.scheduled = false;
    const { acks, others } = this;
    if (acks && !acks.awaited && others.length === 0 && this.canLinger?.(acks.messages.length))
      this.lingering ??= setTimeout(() => this.flush(!this.scheduled), LINGER_MS);
    else this.flush();
  }

  /** `lazy`: they are acks that have lingered, and nothing has come since that must not wait. */
  private flush(lazy = false): void {
    clearTimeout(this.lingering);
    this.lingering = undefined;
    const groups = this.acks === undefined ? this.others : [...this.others, this.acks];
    this.acks = undefined;
    this.others = [];
    for (const group of groups) void this.deliver(group, lazy);
  }

  private async deliver({ verb, messages, awaited, done }: Group, lazy: boolean): Promise<void> {
    const request = new SettleRequest(verb);
    request.lazy = lazy;
    for (const message of messages) message.addTo(request.ranges);
    const failures = await this.send(request).then(
      (settled) => failuresOf(verb, settled),
      (error: unknown) => WherryError.from(error),
    );
    this.unfinished.delete(done.promise);
    done.resolve(failures);
    const failed =
      failures instanceof Map ? failures : messages.map((_, index) => [index, failures] as const);
    for (const [index, error] of failed) {
      if (!awaited?.has(index)) this.onFailure?.(messages[index]!, verb, error);
    }
  }
}

function failuresOf({ action }: Verb, { response, repeated }: Settled): Failures {
  const failures = new Map<number, WherryError>();
  const errors = new Map<SettleOutcome, WherryError>();
  // These end the lease, so a second try finds it ended whether or not the first was done.
  const unsure =
    repeated && [Action.ACTION_NACK, Action.ACTION_REJECT, Action.ACTION_DEFER].includes(action);
  for (const { index, outcome } of response.exceptions) {
    if (!errors.has(outcome)) errors.set(outcome, errorFor(outcome, unsure));
    failures.set(index, errors.get(outcome)!);
  }
  return failures;
}

function errorFor(outcome: SettleOutcome, unsure: boolean): WherryError {
  if (unsure)
    return new WherryError(
      'UNKNOWN',
      'The lease has ended, perhaps by this very call, whose answer was lost.',
    );
  const cause =
    outcome === SettleOutcome.SETTLE_OUTCOME_STALE
      ? 'The lease had ended, and the message may be delivered again.'
      : 'The message had already left the subscription.';
  return new WherryError('STALE', cause, { resource: 'message' });
}

/** Settles by a call of its own, through whichever node is up. */
export async function settleByCall(
  caller: Caller,
  source: Lessor['source'],
  request: SettleRequest,
  sentBefore = false,
): Promise<Settled> {
  let repeated = sentBefore;
  const response = await caller
    .call(['BrokerService', 'Settle', 'repeatable'], (again) => {
      repeated ||= again;
      return { ...request, ...source };
    })
    .catch((error: unknown) => {
      throw sentBefore && hasCode(error, 'UNAVAILABLE', 'CLOSED')
        ? new WherryError(
            'UNKNOWN',
            `The connection broke before the answer came. ${error.message}`,
          )
        : error;
    });
  return { response, repeated };
}
