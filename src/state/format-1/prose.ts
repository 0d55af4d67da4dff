// Release 0.1 put these sentences into its rows. A replica at level 1 must store the same bytes.
import { Failure, LeaseEnd, Refusal, RefusalCause } from '#gen/api';
import type { WherryError } from '../../model/errors.js';
import { Problem, type ProblemKind } from '../problems.js';

const { REFUSAL_CAUSE_QUOTA: QUOTA, REFUSAL_CAUSE_FULL: FULL } = RefusalCause;

export const LEASE_END_PROSE: Record<LeaseEnd, string> = {
  [LeaseEnd.LEASE_END_UNSPECIFIED]: '',
  [LeaseEnd.LEASE_END_TIMED_OUT]: 'Its lease ran out.',
  [LeaseEnd.LEASE_END_CONSUMER_GONE]: 'Its consumer went away.',
};

export function refusalProse({ cause, name, limit }: Refusal): string {
  return cause === QUOTA
    ? `Namespace "${name}" has used its quota of ${limit} bytes. Let it drain, or raise the quota.`
    : `Subscription "${name}" is full. Let it drain, or raise its limit.`;
}

/** The reverse of `refusalProse`. */
export function refusalIn(prose: string): Refusal {
  const [, name, limit] = /"(.*)" (?:is full|has used its quota of (\d+))/s.exec(prose) ?? [];
  return new Refusal({ cause: limit ? QUOTA : FULL, name, limit: Number(limit ?? 0) });
}

const FAILURES: Partial<Record<ProblemKind, (...facts: string[]) => Failure.$Properties>> = {
  missing: (resource, namespace, name) => ({
    code: 'NOT_FOUND',
    message: `There is no ${resource} "${name}" in namespace "${namespace}". Check the name, or create it first.`,
    resource,
  }),
  internal: (topic) => ({
    code: 'PRECONDITION',
    message: `Topic "${topic}" is internal: it takes messages from other topics only.`,
    resource: 'topic',
    field: 'internal',
  }),
  exclusive: (name) => ({
    code: 'LOCKED',
    message: `Subscription "${name}" is exclusive to another connection.`,
    resource: 'subscription',
  }),
  stale: (name, count) => ({
    code: 'STALE',
    message: `Nothing was done: the lease of ${count} of the messages from "${name}" has ended.`,
    resource: 'subscription',
  }),
  refused: (cause, name, limit) => ({
    code: 'REFUSED',
    message: `Nothing was done. ${refusalProse(new Refusal({ cause: Number(cause), name, limit: Number(limit) }))}`,
  }),
};

/** `stored` is how many messages its earlier parts have stored, if it had any. */
export function failureProse(error: WherryError, stored: number | undefined): Failure {
  const failure =
    error instanceof Problem
      ? new Failure(FAILURES[error.row.kind as ProblemKind]!(...error.row.facts))
      : error.toFailure();
  if (stored === undefined) return failure;
  const message = `Only the first ${stored} messages were stored. ${failure.message}`;
  return new Failure({ code: 'UNKNOWN', message });
}
