import { PublishResult } from '#gen/api';
import { Memo, Progress, type Settlement, type Write, WriteOutcome } from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { joinResults } from '../../model/messaging.js';
import { failureProse } from '../format-1/prose.js';
import { COST } from '../meter.js';
import { Problem, problem } from '../problems.js';
import { checkSequence } from '../streams/producers.js';
import { Unfinished } from '../waitlist/waitlist.js';
import type { Origin, State } from '../state.js';
import { Publication } from './publish.js';
import { AtomicCheck } from './reservations.js';
import { checkLeases, settle } from './settle.js';

/** A publisher is remembered for at least half of this after its last batch. */
export const PUBLISHER_MS = 3_600_000;

/** A publish or an atomic batch. If it is numbered, it is done once however often it comes. */
export function write(state: State, command: Write, origin: Origin): PublishResult[] | Unfinished {
  const { publisher, sequence, confirmed } = command;
  if (publisher === '') return perform(state, command, origin, 0);
  // The same batch may have been sent again through another node.
  if (!origin.progress && state.waitlist.writers.has(publisher)) return new Unfinished();
  const key = `p${publisher}`;
  const known = state.memos.get(key, state.now);
  if (!known && confirmed > 0 && !origin.progress) throw forgotten();
  const memo = known ?? new Memo({ sequence: origin.progress ? sequence - 1 : 0 });
  if (
    sequence > memo.sequence + 1 ||
    (sequence === memo.sequence + 1 && command.partStart > memo.partEnd)
  ) {
    throw new WherryError(
      'OUT_OF_SEQUENCE',
      `Batch ${sequence} came before batch ${memo.sequence + 1}. Send again from that one.`,
    );
  }
  if (sequence > memo.sequence) {
    const unfinished = record(state, command, origin, memo);
    if (unfinished) return unfinished;
    const unconfirmed = Math.min(Math.max(1, memo.sequence - confirmed), LIMITS.publisherWindow);
    if (memo.outcomes.length > unconfirmed)
      memo.outcomes.splice(0, memo.outcomes.length - unconfirmed);
    state.memos.set(key, memo, state.now, PUBLISHER_MS);
  }
  // More parts are to come, and the last one's result covers them all.
  if (sequence > memo.sequence) return [];
  const outcome = memo.outcomes[memo.outcomes.length - 1 - (memo.sequence - sequence)];
  if (!outcome) throw forgotten();
  if (outcome.problem) throw new Problem(outcome.problem);
  if (outcome.failure) throw WherryError.fromFailure(outcome.failure);
  return outcome.results;
}

function forgotten(): WherryError {
  return new WherryError(
    'UNKNOWN',
    'The broker no longer remembers whether this batch was stored. Use a new publisher id.',
  );
}

function record(state: State, command: Write, origin: Origin, memo: Memo): Unfinished | undefined {
  const outcome = new WriteOutcome();
  const { partStart, moreParts, batches } = command;
  const count = batches[0]?.lengths.length ?? 0;
  try {
    // Another node may have cut the same batch into other parts.
    const results = perform(state, command, origin, Math.min(memo.partEnd - partStart, count));
    if (results instanceof Unfinished) return results;
    outcome.results = memo.parts
      ? [
          joinResults(
            memo.parts,
            memo.partEnd,
            results[0] ?? new PublishResult(),
            partStart + count,
          ),
        ]
      : results;
  } catch (error) {
    if (!(error instanceof WherryError)) throw error;
    const stored = memo.parts ? memo.partEnd : undefined;
    if (state.isLevel1) outcome.failure = failureProse(error, stored);
    else if (stored !== undefined) outcome.problem = problem('partly', stored).row;
    else if (error instanceof Problem) outcome.problem = error.row;
    else outcome.failure = command.refusal;
  }
  if (moreParts && !outcome.failure && !outcome.problem) {
    memo.parts = outcome.results[0] ?? null;
    memo.partEnd = Math.max(memo.partEnd, partStart + count);
    return undefined;
  }
  memo.parts = null;
  memo.partEnd = 0;
  memo.sequence++;
  memo.outcomes.push(outcome);
  return undefined;
}

/** It can fail only until it is admitted, and it changes nothing before that. */
function perform(
  state: State,
  command: Write,
  origin: Origin,
  first: number,
): PublishResult[] | Unfinished {
  const { refusal, batches, atomic, publisher } = command;
  if (refusal) throw WherryError.fromFailure(refusal);
  const progress = origin.progress ?? new Progress();
  progress.publisher = publisher;
  const open = (at: number): Publication => new Publication(state, batches[at]!, origin, progress);
  // Each turn again, until the turn that both admits the batch and appends it.
  const repeat = batches[0]?.producer && !progress.admitted && checkSequence(state, batches[0]);
  if (repeat) return [repeat];
  const opened = origin.progress ? [] : batches.map((_, at) => open(at));
  /** False if it has to go on in a later turn. Each turn gets somewhere. */
  const eachBatch = (step: (publication: Publication) => boolean): boolean => {
    while (progress.batch < batches.length) {
      state.meter.charge(COST.command);
      if (!step(opened[progress.batch] ?? open(progress.batch))) return false;
      progress.message = 0;
      progress.refusedKeys = [];
      if (++progress.batch < batches.length && !state.meter.hasRoom) return false;
    }
    return true;
  };
  const settlements = progress.admitted ? [] : settlementsOf(state, command);
  if (atomic && !progress.admitted) {
    if (isRoomHeld(state)) return new Unfinished(origin.progress);
    // In its first turn and its last only, as this can take a whole one.
    if (!origin.progress) for (const each of settlements) checkLeases(state, each, origin);
    const check = new AtomicCheck(state, progress);
    if (!eachBatch((publication) => publication.reserve(check))) {
      check.save();
      return new Unfinished(progress);
    }
    if (origin.progress) for (const each of settlements) checkLeases(state, each, origin);
    progress.holdsRoom = !check.isEmpty;
    Object.assign(progress, { batch: 0, reserved: [], reservedBytes: [] });
  }
  progress.admitted = true;
  const isStored = eachBatch((publication) => publication.store(atomic ? 0 : first, atomic));
  for (const settlement of settlements) settle(state, settlement, origin);
  if (isStored) progress.holdsRoom = false;
  const isDone = isStored && (progress.fanOut === 0 || state.fanOuts.drain(progress.fanOut));
  return isDone ? progress.results : new Unfinished(progress);
}

/** Limits do not show what an admitted batch has yet to store, so the next is checked after it. */
function isRoomHeld({ waitlist, payer, meter }: State): boolean {
  const lanes = waitlist.tenants.get(payer)?.lanes;
  if (!lanes) return false;
  meter.charge(lanes.size / COST.glances);
  for (const { commands } of lanes) if (commands[0]!.row.progress?.holdsRoom) return true;
  return false;
}

function settlementsOf({ catalog }: State, { settlements, skipDeleted }: Write): Settlement[] {
  if (!skipDeleted) return settlements;
  // Another subscription may have been given the name.
  return settlements.filter(
    ({ subscription, ranges }) => catalog.findSubscription(subscription!)?.id === ranges[0],
  );
}
