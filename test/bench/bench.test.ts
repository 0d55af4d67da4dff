import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { keyOf } from '../../bench/case.js';
import { GROUPS } from '../../bench/cases/index.js';
import { allEntries, plan } from '../../bench/plan.js';
import { peerWins } from '../../bench/report/choice.js';
import { saveResults } from '../../bench/report/page.js';
import { targetsTable } from '../../bench/report/tables.js';
import { judge, medians } from '../../bench/results.js';
import { Traffic } from '../../bench/traffic.js';

const caseNamed = (name) => GROUPS.flatMap(({ cases }) => cases).find((c) => c.name === name);
const result = (figures, changes = {}) => ({
  figures,
  trials: [figures],
  run: '2030-01-01T00:00:00Z',
  seconds: 10,
  scale: 1,
  hardware: 'a machine',
  ...changes,
});

describe('traffic', () => {
  function started(shape, count = Infinity) {
    const traffic = new Traffic({ size: 10, window: 3, ...shape });
    const sent = [];
    const publish = (body, _, confirm) => sent.push({ body: Buffer.from(body), confirm });
    traffic.start([{ publish }], count);
    return { traffic, sent };
  }

  test('a message holds its place in the window until it is confirmed and consumed', () => {
    const { traffic, sent } = started({});
    sent[0].confirm();
    expect(sent).toHaveLength(3);
    traffic.receive(sent[0].body);
    expect(sent).toHaveLength(4);
  });

  test('a redelivery does not stand in for a missing message', () => {
    const { traffic, sent } = started({}, 2);
    traffic.receive(sent[0].body);
    traffic.receive(sent[0].body);
    expect([traffic.arrived, traffic.hasArrived(1)]).toEqual([1, false]);
  });

  test('under fan-out each copy counts its share, and a redelivery nothing more', () => {
    const { traffic, sent } = started({ copies: 2 }, 1);
    const shares = [1, 2, 3].map(() => (traffic.receive(sent[0].body), traffic.completed));
    expect(shares).toEqual([0.5, 1, 1]);
  });

  test('every sequence number survives its stamp', async () => {
    const { traffic, sent } = started({ window: 70_000 }, 70_000);
    for (const { body, confirm } of sent) {
      confirm();
      traffic.receive(body);
    }
    await traffic.finish();
    expect(traffic.arrived).toBe(70_000);
  });

  test('a foreign body or a failed publish fails the case', async () => {
    const foreign = started({});
    foreign.traffic.receive(Buffer.from('PPPPAAAAxx'));
    await expect(foreign.traffic.finish()).rejects.toThrow('never published');
    const refused = started({});
    refused.sent[0].confirm(new Error('full'));
    await expect(refused.traffic.finish()).rejects.toThrow('full');
  });
});

describe('the table of cases', () => {
  test('names are unique, and every target names entries that exist', () => {
    const keys = allEntries(GROUPS).map(({ key }) => key);
    const cases = GROUPS.flatMap((group) => group.cases);
    const names = [...keys, ...[...GROUPS, ...cases].map(({ name }) => name)];
    expect(new Set(names).size).toBe(names.length);
    for (const within of cases) {
      for (const { entry, over = [] } of (within.targets ?? []).flatMap((each) => [
        each,
        each.or ?? each,
      ])) {
        for (const name of [entry, ...over]) expect(keys).toContain(keyOf(within, name));
      }
    }
  });

  test('a case brings what it is compared with, and a single entry does not', () => {
    const keys = (...names) => plan(GROUPS, names).map(({ key }) => key);
    expect(keys('priorities')).toEqual(['large/Wherry', 'priorities/Wherry']);
    expect(keys('large/Wherry')).toEqual(['large/Wherry']);
    expect(() => keys('huge')).toThrow('no case or group "huge"');
  });
});

describe('results', () => {
  const large = caseNamed('large');
  const measured = {
    'large/Wherry': result({ rate: 90 }),
    'large/RabbitMQ': result({ rate: 20 }),
    'large/JetStream, no sync': result({ rate: 50 }),
    'large/JetStream, sync always': result({ rate: 30 }),
  };

  test('each figure has its own median', () => {
    const trials = [1, 9, 2].map((rate) => ({ rate, p50: 10 - rate }));
    expect(medians(trials)).toEqual({ rate: 2, p50: 8 });
    expect(medians([{ rate: 1 }, { rate: 2 }])).toEqual({ rate: 1.5 });
  });

  test('a target is judged against the best rival, and only when all were measured', () => {
    const verdict = (changes) => judge(large, large.targets[0], { ...measured, ...changes });
    expect(verdict({})).toEqual({ value: 1.8, met: false, caveat: '' });
    expect(verdict({ 'large/RabbitMQ': undefined })).toBeUndefined();
    expect(verdict({ 'large/Wherry': result({ rate: 150 }, { run: 'later' }) })).toEqual({
      value: 3,
      met: true,
      caveat: 'from separate runs',
    });
  });

  test('a peer wins with more speed or less time, and only then', () => {
    const results = {
      ...measured,
      'large/RabbitMQ': result({ rate: 180 }),
      'latency/Wherry': result({ p50: 1, p99: 9 }),
      'latency/JetStream, no sync': result({ p50: 2, p99: 3 }),
    };
    expect(peerWins([large, caseNamed('latency')], results).split('\n')).toEqual([
      '- **RabbitMQ:** `large` (2x).',
      '- **JetStream, sync always:** in none of the loads measured.',
      '- **JetStream, no sync:** `latency` (p99 3x).',
      '',
    ]);
  });

  test('a target that can be met in two ways is missed only if both are', () => {
    const row = (diskSpeed) =>
      targetsTable(
        GROUPS,
        {
          ...Object.fromEntries(
            caseNamed('body-8mib').entries.map(({ name }) => [
              `body-8mib/${name}`,
              result({ rate: 1, storedSpeed: 90 }),
            ]),
          ),
          'disk/One file': result({ diskSpeed }),
        },
        'all',
      );
    expect(row(100)).toContain('| `body-8mib` | speed over');
    expect(row(200)).toContain('| `body-8mib` |  | speed over');
  });

  test('a partial run changes only its own rows', () => {
    const directory = mkdtempSync(join(tmpdir(), 'wherry-results-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    const page = join(directory, 'performance.md');
    saveResults(directory, GROUPS, measured);
    writeFileSync(page, `Before.\n${readFileSync(page, 'utf8')}After.\n`);
    const expected = readFileSync(page, 'utf8').replace('| 20 |', '| 21 |');
    saveResults(directory, GROUPS, { 'large/RabbitMQ': result({ rate: 21 }) });
    expect(readFileSync(page, 'utf8')).toBe(expected);
    expect(expected).toContain('| **90** | 21 | 30 | 50 |');
    expect(readFileSync(join(directory, 'performance/figures.md'), 'utf8')).toContain(
      '| RabbitMQ | 21 |',
    );
    expect(readFileSync(join(directory, 'performance/headline.svg'), 'utf8')).toContain('>21<');
  });
});
