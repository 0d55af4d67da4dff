// The sender against a model of a broker that is busy: it defers, reorders and turns batches away.
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import {
  BatchOutcome,
  CommitRequest,
  PublishRequest,
  PublishStreamRequest,
  PublishStreamResponse,
} from '#gen/api';
import { CommitBatch } from '../../src/client/publish/batch.js';
import { Sender } from '../../src/client/publish/sender.js';
import type { Connection } from '../../src/client/transport/connection.js';
import type { StreamListener } from '../../src/client/transport/stream.js';
import { WherryError } from '../../src/model/errors.js';

beforeAll(() => void vi.useFakeTimers());
afterAll(() => void vi.useRealTimers());

interface Try {
  request: CommitRequest;
  outcome?: string;
}

class BusyBroker {
  readonly stored: number[] = [];
  /** Tries outlive their streams. */
  readonly pending: Try[] = [];
  private readonly used = new Map<string, number>();
  private line: { listener: StreamListener; owed: Try[] } | undefined;

  stream(_path: string, listener: StreamListener) {
    const line = (this.line = { listener, owed: [] as Try[] });
    return {
      write: (...pieces: Buffer[]) => {
        const tries = PublishStreamRequest.decode(Buffer.concat(pieces)).batches.map(
          ({ commit }) => ({
            request: commit!,
          }),
        );
        line.owed.push(...tries);
        this.pending.push(...tries);
      },
      cancel: () => void (this.line = undefined),
    };
  }

  apply(index: number, failure?: string) {
    const [next] = this.pending.splice(index % this.pending.length, 1);
    if (next) next.outcome = failure ?? this.outcomeOf(next.request);
  }

  /** A limit is met on arrival, and so by no try that has an older one still under way. */
  refuse() {
    if (this.pending.every((each) => this.line?.owed.includes(each))) this.apply(0, 'REFUSED');
  }

  answer() {
    const code = this.line?.owed[0]?.outcome;
    if (code === undefined) return;
    this.line!.owed.shift();
    const outcome = BatchOutcome.fromObject(code === '' ? { results: {} } : { failure: { code } });
    this.line!.listener.onFrame(
      Buffer.from(PublishStreamResponse.encode({ outcomes: [outcome] }).finish()),
    );
  }

  cut() {
    this.line?.listener.onEnd(new WherryError('UNKNOWN', 'The connection broke.'));
  }

  private outcomeOf({ publisher, publishes }: CommitRequest) {
    const { id, sequence, confirmed } = publisher!;
    const used = this.used.get(id) ?? 0;
    if (used === 0 && confirmed > 0) return 'UNKNOWN';
    if (sequence > used + 1) return 'OUT_OF_SEQUENCE';
    if (sequence === used + 1) {
      this.used.set(id, sequence);
      this.stored.push(Number(publishes[0]!.topic));
    }
    return '';
  }
}

function run(steps: [string, number][]) {
  const broker = new BusyBroker();
  const outcomes: string[] = [];
  const connection = { current: broker, drop() {}, listeners: new Set() } as unknown as Connection;
  const sender = new Sender(connection, (batch, outcome) =>
    outcome instanceof WherryError ? batch.fail(outcome) : batch.succeed(outcome),
  );
  const publish = () => {
    const number = outcomes.push('waiting') - 1;
    const publishes = [new PublishRequest({ topic: `${number}` })];
    sender.add(
      new CommitBatch(
        CommitRequest.encode({ publishes }).finish(),
        () => (outcomes[number] = 'stored'),
        ({ code }) => (outcomes[number] = code),
      ),
    );
    sender.send();
  };
  const actions: Record<string, (index: number) => void> = {
    publish,
    apply: (index) => broker.apply(index),
    busy: (index) => broker.apply(index, 'UNAVAILABLE'),
    refuse: () => broker.refuse(),
    answer: () => broker.answer(),
    cut: () => broker.cut(),
  };
  for (const [name, index] of steps) {
    actions[name]!(index);
    vi.runAllTimers();
  }
  for (let turn = 0; turn < 5000 && (outcomes.includes('waiting') || broker.pending[0]); turn++) {
    broker.apply(0);
    broker.answer();
    vi.runAllTimers();
  }
  return { outcomes, stored: broker.stored };
}

const stepsOf = (...names: string[]) =>
  fc.array(fc.tuple(fc.constantFrom(...names), fc.nat(3)), { minLength: 20, maxLength: 60 });

test('late, overtaken and unavailable batches are each stored once, in order', () => {
  const steps = stepsOf('publish', 'apply', 'apply', 'answer', 'answer', 'busy', 'cut');
  fc.assert(
    fc.property(steps, (given) => {
      const { outcomes, stored } = run(given);
      expect(outcomes.filter((outcome) => outcome !== 'stored')).toEqual([]);
      expect(stored).toEqual([...outcomes.keys()]);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('a batch is said to be refused only if no try of it was stored', () => {
  const steps = stepsOf('publish', 'apply', 'apply', 'answer', 'answer', 'refuse', 'cut');
  fc.assert(
    fc.property(steps, (given) => {
      const { outcomes, stored } = run(given);
      const isExpected = (outcome: string, number: number) =>
        outcome === 'UNKNOWN' || outcome === (stored.includes(number) ? 'stored' : 'REFUSED');
      expect(outcomes.filter((outcome, number) => !isExpected(outcome, number))).toEqual([]);
      expect(stored).toEqual([...new Set(stored)].sort((a, b) => a - b));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('a refusal of the very first batch does not harm the next', () => {
  const steps = ['publish', 'refuse', 'answer', 'publish'].map((name): [string, number] => [
    name,
    0,
  ]);
  expect(run(steps)).toEqual({ outcomes: ['REFUSED', 'stored'], stored: [1] });
});
