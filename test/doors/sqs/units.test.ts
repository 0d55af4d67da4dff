import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { AttributeType, Message } from '#gen/api';
import { arnOf, nameInArn } from '../../../src/doors/sqs/addresses.js';
import { AwsError } from '../../../src/doors/sqs/errors.js';
import { faultOf, isAttributeName } from '../../../src/doors/sqs/messages/attributes.js';
import { contentOf, setAttributes } from '../../../src/doors/sqs/messages/conversion.js';
import { compileFilterPolicy } from '../../../src/doors/sqs/sns/filter-policy.js';
import { isAllowedText } from '../../../src/doors/sqs/text.js';
import { decodeQuery } from '../../../src/doors/sqs/wire/query.js';
import { Subject } from '../../../src/state/routing/predicate.js';
import { Steps } from '../../../src/state/routing/steps.js';

fc.configureGlobal({ seed: 9324, numRuns: 300 });
const anyText = fc.string({ unit: 'binary' });

function refusesOnlyWithAwsErrors(read: () => unknown) {
  try {
    read();
    return true;
  } catch (error) {
    return error instanceof AwsError;
  }
}

describe('conversion', () => {
  const name = fc.oneof(
    anyText,
    fc.constantFrom('a', '__proto__', 'AWS.x', 'wherry.encoding', 'wherry.attributes'),
  );
  const value = fc.oneof(anyText, fc.constantFrom('', '7', '\uffff', 'AA=='));
  const data = fc.oneof(
    fc.uint8Array(),
    anyText.map((text) => Buffer.from(text)),
  );
  const types = fc.dictionary(name, fc.integer({ min: 0, max: 4 }));

  test('any message becomes one that SQS allows, and from which it can be had back', () => {
    fc.assert(
      fc.property(data, fc.dictionary(name, value), types, (data, attributes, attributeTypes) => {
        const content = contentOf(new Message({ data, attributes, attributeTypes }));
        const all = [...content.attributes, ...content.notices];
        expect(isAllowedText(content.body)).toBe(true);
        expect(all.filter((each) => !isAttributeName(each.name) || faultOf(each))).toEqual([]);
        expect(new Set(all.map((each) => each.name)).size).toBe(all.length);

        const notice = (name: string) => content.notices.find((each) => each.name === name)?.value;
        expect(Buffer.from(content.body, notice('wherry.encoding') ? 'base64' : 'utf8')).toEqual(
          Buffer.from(data),
        );
        const restored = [
          ...content.attributes.map((each) => [each.name, each.value] as const),
          ...Object.entries(JSON.parse(notice('wherry.attributes') ?? '{}')),
        ];
        expect(new Map(restored)).toEqual(new Map(Object.entries(attributes)));
      }),
    );
  });

  test('attributes that SQS takes come back with their own types', () => {
    const type = fc.constantFrom(
      'String',
      'Number',
      'Number.int',
      'Binary',
      'Binary.gif',
      'String.Array',
      'String.Json',
      'String.Boolean',
    );
    const value = fc.constantFrom('1234', 'true', '[1]', ' [1]', '{}', 'null', 'text');
    const attribute = fc.record({
      name: fc.constantFrom('a', 'b', '__proto__', 'constructor'),
      type,
      value,
    });
    const attributes = fc.uniqueArray(
      attribute.filter((each) => !faultOf(each)),
      { selector: (each) => each.name, maxLength: 4 },
    );
    fc.assert(
      fc.property(attributes, (attributes) => {
        const message = new Message({ data: Buffer.from('x') });
        setAttributes(message, attributes);
        expect(contentOf(Message.decode(Message.encode(message).finish())).attributes).toEqual(
          attributes,
        );
      }),
    );
  });

  test('a byte order mark stays, and extras of the wrong shape are passed over', () => {
    const extras = { 'sqs.types': Buffer.from('{"a":7}'), sqs: Buffer.of(0xff) };
    expect(
      contentOf(new Message({ data: Buffer.from('\ufeffx'), attributes: { a: 'b' }, extras })),
    ).toEqual({
      body: '\ufeffx',
      attributes: [{ name: 'a', type: 'String', value: 'b' }],
      notices: [],
    });
  });

  test('any name can be spelled in an ARN', () => {
    fc.assert(
      fc.property(
        anyText.filter(Boolean),
        (name) => nameInArn('sqs', arnOf('sqs', 'r', name), 'Arn') === name,
      ),
    );
  });
});

describe('Query', () => {
  test('lists are in order of number, and any text survives', () => {
    fc.assert(
      fc.property(fc.array(anyText, { minLength: 1, maxLength: 12 }), (texts) => {
        const form = (prefix: string) =>
          new URLSearchParams(
            texts.map((text, at) => [`${prefix}.${at + 1}`, text]).reverse(),
          ).toString();
        expect(decodeQuery(form('TagKey'))).toEqual({ TagKeys: texts });
        expect(decodeQuery(form('TagKeys.member'))).toEqual({ TagKeys: texts });
      }),
    );
  });

  test('any form is read or refused, and touches no prototype', () => {
    const step = fc.constantFrom(
      'Attribute',
      'TagKey',
      'entry',
      'member',
      '1',
      'Name',
      'Value',
      '__proto__',
      '%',
      '',
    );
    const form = fc
      .array(fc.array(step).map((path) => `${path.join('.')}=x`))
      .map((fields) => fields.join('&'));
    fc.assert(fc.property(form, (form) => refusesOnlyWithAwsErrors(() => decodeQuery(form))));
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
});

describe('filter policies', () => {
  const subjectOf = (fields: object) => new Subject(new Message(fields), new Steps(), true);
  const passes = (policy: object, body: object) =>
    subjectOf({ data: Buffer.from(JSON.stringify(body)) }).passes(
      compileFilterPolicy(JSON.stringify(policy), true)!,
    );

  test.for<[unknown, unknown[], unknown[]]>([
    ['a', ['a', ['b', 'a']], ['A', 'ab', undefined]],
    ['1', ['1'], [1]],
    [1.5, [1.5], ['1.5', 2]],
    [true, [true], ['true', false]],
    [null, [null], ['null', undefined]],
    [{ prefix: 'ab' }, ['abc'], ['cab']],
    [{ suffix: '.png' }, ['a.png'], ['a.png.txt']],
    [{ 'equals-ignore-case': 'Ab' }, ['aB'], ['abc']],
    [{ wildcard: 'a*c' }, ['ac', 'abbc'], ['ab']],
    [{ cidr: '10.0.0.0/24' }, ['10.0.0.255'], ['10.0.1.0', 'x']],
    [{ exists: true }, ['', 0], [undefined]],
    [{ exists: false }, [undefined], ['a']],
    [{ numeric: ['=', 300] }, [300], [301, '300']],
    [{ numeric: ['>', 0, '<=', 5] }, [5, [9, 1]], [0, 6, [-1, 9]]],
    [{ 'anything-but': ['a', 'b'] }, ['c', 1, ['a', 'c']], ['a', ['a', 'b'], undefined]],
    [{ 'anything-but': 1 }, [2], [1]],
    [{ 'anything-but': { prefix: 'a' } }, ['ba'], ['ab']],
  ])('%j', ([condition, passing, failing]) => {
    const chosen = [...passing, ...failing].filter((value) =>
      passes({ key: [condition] }, { key: value }),
    );
    expect(chosen).toEqual(passing);
  });

  test('all keys must match, and one side of an $or', () => {
    const policy = { a: [1], $or: [{ b: [1] }, { c: { d: [1] } }] };
    const bodies = [{ a: 1, b: 1 }, { a: 1, c: { d: 1 } }, { a: 1 }, { b: 1 }];
    expect(bodies.map((body) => passes(policy, body))).toEqual([true, true, false, false]);
  });

  test('attributes are told apart by type', () => {
    const policy = compileFilterPolicy('{"n":[100]}', false)!;
    const passesAs = (type: AttributeType) =>
      subjectOf({ attributes: { n: '1e2' }, attributeTypes: { n: type } }).passes(policy);
    expect(
      [AttributeType.ATTRIBUTE_TYPE_NUMBER, AttributeType.ATTRIBUTE_TYPE_UNSPECIFIED].map(passesAs),
    ).toEqual([true, false]);
  });

  const six = [1, 2, 3, 4, 5, 6];
  test.for<[object, string]>([
    [{ a: [] }, 'is empty'],
    [{ a: { b: [1] } }, 'MessageBody'],
    [{ a: [{ near: 1 }] }, 'no operator "near"'],
    [{ a: [{ numeric: ['>', 5, '<', 1] }] }, 'bottom'],
    [{ a: [{ cidr: '10.0.0.0/33' }] }, 'cidr'],
    [Object.fromEntries(six.map((key) => [key, [1]])), '5 keys'],
    [{ a: six, b: six, c: six }, '150 combinations'],
  ])('%j is refused', ([policy, reason]) => {
    expect(() => compileFilterPolicy(JSON.stringify(policy), false)).toThrow(reason);
  });

  test('any JSON is compiled or refused', () => {
    const operator = fc.constantFrom('numeric', 'anything-but', 'exists', 'cidr', 'prefix', '$or');
    const policy = fc.oneof(
      fc.jsonValue(),
      fc.dictionary(operator, fc.jsonValue()).map((condition) => ({ a: [condition] })),
    );
    fc.assert(
      fc.property(policy, fc.boolean(), (policy, onBody) =>
        refusesOnlyWithAwsErrors(() => compileFilterPolicy(JSON.stringify(policy), onBody)),
      ),
    );
  });
});
