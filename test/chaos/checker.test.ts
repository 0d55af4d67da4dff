import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { check, type History } from '../../chaos/checker.js';
import { KEYS, Tracker } from '../../chaos/tracker.js';
import { renderReport } from '../../chaos/report.js';

const STRIKE = { fault: 'kill', detail: '', startMs: 0, healedMs: 5, recoveredMs: 9, fired: true };
const replica = (node, index = 7, digest = 'abc') => ({ node, index, digest });

function confirm(tracker: Tracker) {
  const message = tracker.attempt();
  tracker.settle(message.sequence, 'confirmed');
  return message;
}

/** A sound run of 100 messages, and then whatever `act` adds. */
function historyOf(act?: (tracker: Tracker) => unknown, promises = {}, changes = {}): History {
  const tracker = new Tracker('load');
  for (let i = 0; i < 100; i++) tracker.acked(tracker.received(confirm(tracker).body, i));
  act?.(tracker);
  const load = { name: 'load', rate: 100, window: 10, ...promises };
  return {
    seed: 1,
    seconds: 1,
    faults: [{ name: 'kill' }],
    skipped: {},
    strikes: [STRIKE],
    loads: [{ load, findings: tracker.findings(), violations: [], longestStallMs: 0 }],
    samples: [],
    replicas: [replica('n1'), replica('n2'), replica('n3')],
    returned: 0,
    crashes: [],
    errors: [],
    events: { divergences: 0 },
    ...changes,
  };
}

const verdict = (...args: Parameters<typeof historyOf>) =>
  check(historyOf(...args)).map(({ kind, text }) => `${kind}: ${text}`);

function swapWithinKey(tracker: Tracker) {
  const messages = Array.from({ length: KEYS + 1 }, () => confirm(tracker));
  for (const { body } of messages.reverse()) tracker.received(body);
}

function redeliverAfterAck(tracker: Tracker) {
  const { body } = confirm(tracker);
  tracker.acked(tracker.received(body));
  tracker.received(body);
}

describe('messages', () => {
  test('a sound run passes', () => {
    expect(verdict(undefined, { order: 'pipelined', exactlyOnce: true })).toEqual([]);
  });

  test('a confirmed message that never arrives is lost', () => {
    expect(verdict(confirm)).toEqual(['safety: load: 1 lost (such as 100)']);
  });

  test('a message of unknown outcome may arrive or not', () => {
    const history = historyOf((tracker) => {
      tracker.attempt();
      tracker.received(tracker.attempt().body);
    });
    expect(check(history)).toEqual([]);
    expect(history.loads[0].findings).toMatchObject({ unknown: 2, recovered: 1 });
  });

  test.each(['', 'load', 'load 100 x', 'load -1 x', 'other 3 x'])('%j is unexpected', (text) => {
    expect(verdict((tracker) => tracker.received(Buffer.from(text)))).toEqual([
      expect.stringContaining('safety: load: 1 unexpected'),
    ]);
  });

  test('any flipped bit or cut is caught, and does not count as a delivery', () => {
    const property = fc.property(fc.nat(), fc.nat(8), (place, bit) => {
      const failures = verdict((tracker) => {
        const { body } = confirm(tracker);
        const at = place % body.length;
        body[at] ^= 1 << bit;
        tracker.received(bit === 8 ? body.subarray(0, at) : body);
      });
      expect(failures).toEqual([
        expect.stringContaining('1 lost'),
        expect.stringMatching(/1 (altered|unexpected)/),
      ]);
    });
    fc.assert(property, { seed: 1 });
  });

  test('a refused message must not arrive, even before the refusal does', () => {
    const act = (tracker: Tracker) => {
      const { sequence, body } = tracker.attempt();
      tracker.received(body);
      tracker.settle(sequence, 'refused');
    };
    expect(verdict(act)).toEqual(['safety: load: 1 delivered though refused (such as 100)']);
  });

  test('a redelivery is allowed, and a second copy under another id is not', () => {
    const twice = (secondId) => (tracker: Tracker) => {
      const { body } = confirm(tracker);
      tracker.received(body, 500);
      tracker.received(body, secondId);
    };
    expect(verdict(twice(500), { exactlyOnce: true })).toEqual([]);
    expect(verdict(twice(501))).toEqual(['safety: load: 1 stored twice (such as 100)']);
  });

  test('order is judged only where it is promised', () => {
    expect(verdict(swapWithinKey)).toEqual([]);
    expect(verdict(swapWithinKey, { order: 'pipelined' })).toEqual([
      'safety: load: 1 out of order (such as 164)',
    ]);
  });

  test('different keys may overtake each other', () => {
    const act = (tracker: Tracker) => {
      for (const { body } of [confirm(tracker), confirm(tracker)].reverse()) tracker.received(body);
    };
    expect(verdict(act, { order: 'pipelined' })).toEqual([]);
  });

  test('a delivery after a confirmed ack fails exactly-once, and is counted otherwise', () => {
    expect(verdict(redeliverAfterAck)).toEqual([]);
    expect(historyOf(redeliverAfterAck).loads[0].findings.redeliveredAfterAck.count).toBe(1);
    expect(verdict(redeliverAfterAck, { exactlyOnce: true })).toEqual([
      'safety: load: 1 redelivered after a confirmed ack (such as 100)',
    ]);
  });

  test('graceful faults must go unnoticed by a seamless client', () => {
    const changes = { faults: [{ name: 'kill', graceful: true }] };
    expect(verdict(undefined, { seamless: true }, changes)).toEqual([]);
    expect(verdict(redeliverAfterAck, { seamless: true }, changes)).toEqual([
      expect.stringContaining('0 errors and 1 duplicates'),
    ]);
    expect(verdict((tracker) => tracker.attempt(), { seamless: true }, changes)).toEqual([
      expect.stringContaining('1 errors and 0 duplicates'),
    ]);
  });
});

describe('the run', () => {
  test.each([
    [{ seconds: 600 }, 'proof: load: too few messages flowed'],
    [{ loads: [] }, 'proof: no load ran'],
    [{ strikes: [] }, 'proof: the fault kill never fired'],
    [{ strikes: [{ ...STRIKE, fired: false }] }, 'proof: the fault kill never fired'],
    [{ strikes: [{ ...STRIKE, recoveredMs: undefined }] }, 'liveness: no recovery from kill'],
    [{ replicas: [] }, 'proof: the replicas could not be compared'],
    [{ replicas: [replica('n1')] }, 'proof: the replicas could not be compared'],
    [{ replicas: [replica('n1'), replica('n2', 8)] }, 'could not be compared'],
    [{ replicas: [replica('n1', 0), replica('n2', 0)] }, 'could not be compared'],
    [{ replicas: [replica('n1', 7, ''), replica('n2', 7, '')] }, 'could not be compared'],
    [{ replicas: [replica('n1'), replica('n2', 7, 'abd')] }, 'safety: unequal replicas'],
    [{ events: { divergences: 1 } }, 'safety: unequal replicas'],
    [{ returned: 3 }, 'safety: 3 back in the backlog'],
    [{ returned: undefined }, 'proof: the subscriptions were never drained'],
    [{ crashes: ['n1 ended by itself'] }, 'liveness: n1 ended by itself'],
    [{ errors: ['stuck'] }, 'liveness: stuck'],
  ])('fails with %j', (changes, failure) => {
    expect(verdict(undefined, {}, changes)).toEqual([expect.stringContaining(failure)]);
  });

  test('a message is not called lost while it may still be in the cluster', () => {
    const failures = verdict(confirm, {}, { returned: undefined });
    expect(failures).toContain('liveness: load: 1 confirmed and not yet delivered (such as 100)');
  });

  test("the report shows the verdict, and a node's words stay text", () => {
    const history = historyOf(undefined, {}, { crashes: ['<script>'] });
    const html = renderReport(history, check(history));
    expect(html).toContain('run 1: failed');
    expect(html).toContain('&#60;script&#62;');
    expect(html).not.toMatch(/<script>|NaN|undefined/);
  });
});
