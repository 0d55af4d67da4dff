import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { AttributeType } from '#gen/api';
import { Frame, readMethod } from '../../../src/doors/rabbit/amqp/codec.js';
import { METHODS, type Method } from '../../../src/doors/rabbit/amqp/methods.js';
import { Inbox, Reader, Writer } from '../../../src/doors/rabbit/core/bytes.js';
import { Envelope } from '../../../src/doors/rabbit/core/envelope.js';
import { RabbitError } from '../../../src/doors/rabbit/core/errors.js';
import { attributeOf, fieldOf } from '../../../src/doors/rabbit/core/fields.js';
import { decodeProperties, encodeProperties } from '../../../src/doors/rabbit/core/properties.js';
import {
  decodeTable,
  encodeTable,
  SCALAR_BYTES,
  type Field,
  type Table,
} from '../../../src/doors/rabbit/core/table.js';
import {
  headerLines,
  Parser,
  VERSIONS,
  writeFrame,
  type Version,
} from '../../../src/doors/rabbit/stomp/codec.js';
import {
  formatDestination,
  parseDestination,
} from '../../../src/doors/rabbit/stomp/destinations.js';
import { mutations, RUNS } from './support/fuzz.js';
import { method as encodeMethod } from './support/raw.js';

const bytes = (options: fc.IntArrayConstraints = {}) =>
  fc.uint8Array(options).map((array) => Buffer.from(array));
const text = fc.string({ unit: 'binary', maxLength: 20 });
const { table, field } = fc.letrec<{ table: Table; field: Field }>((tie) => ({
  table: fc
    .array(fc.tuple(text, tie('field')), { maxLength: 4 })
    .map((entries) => new Map(entries)),
  field: fc.oneof(
    { maxDepth: 3 },
    fc
      .constantFrom(...Object.entries(SCALAR_BYTES))
      .chain(([type, size]) =>
        bytes({ minLength: size, maxLength: size }).map(
          (value) => ({ type, bytes: value }) as Field,
        ),
      ),
    fc
      .tuple(fc.constantFrom('S', 'x'), bytes())
      .map(([type, value]): Field => ({ type, bytes: value })),
    fc.array(tie('field'), { maxLength: 3 }).map((items): Field => ({ type: 'A', items })),
    tie('table').map((inner): Field => ({ type: 'F', table: inner })),
  ),
}));
const VALUES = {
  bit: fc.boolean(),
  u8: fc.nat(255),
  u16: fc.nat(65_535),
  u32: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  u64: fc.maxSafeNat(),
  text,
  bytes: bytes(),
  table,
};
const method = fc
  .constantFrom(...Object.entries(METHODS))
  .chain(([name, [, , spec]]) =>
    fc
      .record(
        Object.fromEntries(
          Object.entries<keyof typeof VALUES>(spec).map(([key, type]) => [key, VALUES[type]]),
        ),
      )
      .map((values) => ({ name, ...values }) as Method),
  );
const properties = fc.record(
  {
    contentType: bytes(),
    headers: table,
    deliveryMode: fc.nat(255),
    priority: fc.nat(255),
    correlationId: bytes(),
    replyTo: bytes(),
    timestamp: fc.bigInt(0n, 2n ** 64n - 1n),
    clusterId: bytes(),
  },
  { requiredKeys: [], noNullPrototype: true },
);
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

/** Feeds the stream in pieces, and gathers what `take` makes of it. */
function inPieces<Item>(
  stream: Buffer,
  sizes: number[],
  take: (inbox: Inbox) => () => Item | undefined,
) {
  const inbox = new Inbox();
  const next = take(inbox);
  const items: Item[] = [];
  for (let offset = 0, turn = 0; offset < stream.length; turn++) {
    inbox.push(stream.subarray(offset, (offset += sizes[turn % sizes.length]!)));
    for (let item; (item = next());) items.push(item);
  }
  return items;
}

function methodsIn(inbox: Inbox) {
  const frame = new Frame(inbox);
  return () =>
    frame.next(131_072) ? readMethod(new Reader(frame.bytes, frame.start, frame.end)) : undefined;
}

const framesIn = (version: Version) => (inbox: Inbox) => {
  const parser = Object.assign(new Parser(inbox), { version });
  return () => parser.next();
};

/** The result, or the reply code of a refusal. Any other error is a fault. */
function attempt<Result>(work: () => Result) {
  try {
    return work();
  } catch (error) {
    if (error instanceof RabbitError) return error.code;
    throw error;
  }
}

describe('AMQP codec', () => {
  test('methods survive a round trip, however the stream is split', () => {
    fc.assert(
      fc.property(fc.array(method, { maxLength: 4 }), cuts, (methods, sizes) => {
        const stream = Buffer.concat(methods.map((each) => encodeMethod(1, each)));
        expect(inPieces(stream, sizes, methodsIn)).toEqual(methods);
      }),
      RUNS,
    );
  });

  test("the table of methods agrees with amqplib's", () => {
    const require = createRequire(import.meta.url);
    const definitions = require(join(dirname(require.resolve('amqplib')), 'lib/defs.js'));
    const types = {
      bit: 'bit',
      octet: 'u8',
      short: 'u16',
      long: 'u32',
      longlong: 'u64',
      shortstr: 'text',
      longstr: 'bytes',
      table: 'table',
    };
    for (const [name, [classId, methodId, spec]] of Object.entries(METHODS)) {
      const theirs = definitions.info((classId << 16) | methodId);
      expect(theirs.name.toLowerCase()).toBe(name.replaceAll(/[.-]/g, ''));
      expect(theirs.args.map(({ type }: { type: keyof typeof types }) => types[type])).toEqual(
        Object.values(spec),
      );
    }
  });

  test('tables and properties survive a round trip', () => {
    fc.assert(
      fc.property(table, properties, (someTable, someProperties) => {
        expect(decodeTable(encodeTable(someTable))).toEqual(someTable);
        expect(decodeProperties(encodeProperties(someProperties))).toEqual(someProperties);
      }),
      RUNS,
    );
  });

  test('a damaged method is read or refused', () => {
    fc.assert(
      fc.property(mutations(method.map((each) => encodeMethod(1, each))), (stream) => {
        const result = attempt(() => inPieces(stream, [stream.length], methodsIn).length);
        expect([0, 1, 501, 502, 503]).toContain(result);
      }),
      RUNS,
    );
  });

  test('damaged properties are refused, or kept as they are', () => {
    fc.assert(
      fc.property(mutations(properties.map(encodeProperties)), (raw) => {
        const result = attempt(
          () => new Envelope(decodeProperties(raw), raw).wrap(Buffer.alloc(0), '').extras.amqp,
        );
        expect([raw, 406, 501, 502]).toContain(result);
      }),
      RUNS,
    );
  });

  test('a table nested too deep is refused', () => {
    let deep: Field = { type: 'A', items: [] };
    for (let depth = 0; depth < 40; depth++) deep = { type: 'A', items: [deep] };
    expect(() => decodeTable(encodeTable(new Map([['deep', deep]])))).toThrow('nested');
  });

  test("an attribute's text is the same after a trip through a header", () => {
    const { ATTRIBUTE_TYPE_NUMBER: NUMBER, ATTRIBUTE_TYPE_JSON: JSON_TYPE } = AttributeType;
    const attribute = fc.oneof(
      field.map(attributeOf),
      fc.stringMatching(/^-?\d{1,25}(\.\d{1,25})?$/).map((value) => ({ value, type: NUMBER })),
      fc.json().map((value) => ({ value, type: JSON_TYPE })),
    );
    fc.assert(
      fc.property(attribute, (given) => {
        expect(attributeOf(fieldOf(given)).value).toBe(given.value);
      }),
      RUNS,
    );
  });
});

describe('STOMP codec', () => {
  const headerText = fc.string({
    unit: fc.constantFrom('a', ':', '\n', '\r', '\\', ' ', 'c', 'n', '🚣'),
    maxLength: 6,
  });
  const headers = fc
    .array(fc.tuple(headerText.filter(Boolean), headerText), { maxLength: 4 })
    .map((entries) => new Map(entries));
  const frames = fc.array(fc.record({ headers, body: fc.option(bytes(), { nil: undefined }) }), {
    maxLength: 4,
  });
  type Frames = typeof frames extends fc.Arbitrary<infer Value> ? Value : never;

  function encode(version: Version, all: Frames) {
    const writer = new Writer();
    for (const each of all)
      writeFrame(writer, 'SEND', headerLines(version, each.headers), each.body);
    return writer.take();
  }

  test.each(['1.1', '1.2'] as const)(
    '%s frames survive a round trip, however the stream is split',
    (version) => {
      fc.assert(
        fc.property(frames, cuts, (all, sizes) => {
          const expected = all.map(({ headers: given, body }) => ({
            command: 'SEND',
            headers: given,
            body: body ?? Buffer.alloc(0),
          }));
          expect(inPieces(encode(version, all), sizes, framesIn(version))).toEqual(expected);
        }),
        RUNS,
      );
    },
  );

  test('frames that differ only in receipt and length share their headers', () => {
    const stream = Buffer.from(
      'SEND\r\nreceipt:a\\cb\r\nreceipt:c\r\nto:q\r\ncontent-length:1\r\n\r\n\0\0' +
        'SEND\r\nto:q\r\nreceipt:\r\n\r\nbody\0SEND\r\nto:q\r\n\r\n\0',
    );
    const parsed = inPieces(stream, [5], framesIn('1.2'));
    expect(parsed.map(({ receipt, body }) => [receipt, String(body)])).toEqual([
      ['a:b', '\0'],
      ['', 'body'],
      [undefined, ''],
    ]);
    expect([...new Set(parsed.map((frame) => frame.headers))]).toEqual([new Map([['to', 'q']])]);
  });

  test('under 1.0, which has no escapes, no value can pass for another header', () => {
    fc.assert(
      fc.property(frames, (all) => {
        const parsed = inPieces(encode('1.0', all), [7], framesIn('1.0'));
        expect(parsed).toHaveLength(all.length);
        parsed.forEach((frame, index) => {
          expect(frame.headers.size).toBeLessThanOrEqual(all[index]!.headers.size);
        });
      }),
      RUNS,
    );
  });

  test('a damaged stream gives the same frames or refusal, however it is split', () => {
    const stream = mutations(frames.map((all) => encode('1.2', all)));
    fc.assert(
      fc.property(fc.constantFrom(...VERSIONS), stream, cuts, (version, damaged, sizes) => {
        const parse = (pieces: number[]) =>
          attempt(() => inPieces(damaged, pieces, framesIn(version)));
        expect(parse(sizes)).toEqual(parse([damaged.length]));
      }),
      RUNS,
    );
  });

  test('the destination of a message leads back to its exchange and key', () => {
    // A percent sign is written as an escape that is not read back.
    const name = fc.string({ unit: fc.constantFrom('a', '/', '2', 'F', 'é', ' '), minLength: 1 });
    fc.assert(
      fc.property(fc.oneof(name, fc.constant('amq.topic')), name, (exchange, key) => {
        expect(parseDestination(formatDestination(exchange, key))).toMatchObject({ exchange, key });
        expect(parseDestination(formatDestination('', key))).toMatchObject({ name: key });
      }),
      RUNS,
    );
  });
});
