import { expect, test } from 'vitest';
import { AttributeType, Operator, Predicate } from '#gen/api';
import { PatternTrie } from '../../src/state/routing/pattern-trie.js';
import { Subject } from '../../src/state/routing/predicate.js';
import { Steps } from '../../src/state/routing/steps.js';
import { message } from './harness.js';

const {
  ATTRIBUTE_TYPE_NUMBER: NUMBER,
  ATTRIBUTE_TYPE_JSON: JSON_TYPE,
  ATTRIBUTE_TYPE_UNSPECIFIED: TEXT,
} = AttributeType;
const subject = new Subject(
  message('{"order":{"lines":[{"price":5},{"price":50}]}}', {
    attributes: {
      name: 'Invoice-7.pdf',
      id: '9007199254740993',
      total: '1.50',
      tags: '["a",3]',
      from: '10.1.2.3',
    },
    attributeTypes: { id: NUMBER, total: NUMBER, tags: JSON_TYPE },
  }),
  new Steps(),
  true,
);
const is = (operator, attribute, value, more) =>
  new Predicate({ operator: Operator[`OPERATOR_${operator}`], attribute, value, ...more });
const price = (low, high) =>
  is('SAME_VALUE', '', '', {
    bodyPath: ['order', 'lines', 'price'],
    operands: [is('GREATER', '', low), is('LESS', '', high)],
  });

test.each([
  [true, is('EQUALS_IGNORE_CASE', 'name', 'invoice-7.PDF')],
  [true, is('WILDCARD', 'name', 'Inv*-*.pdf')],
  [false, is('WILDCARD', 'name', 'Invoice-7*7.pdf')],
  [true, is('EQUALS', 'total', '1.5', { valueType: NUMBER })],
  [false, is('EQUALS', 'total', '1.50', { valueType: TEXT })],
  [false, is('EQUALS', 'id', '9007199254740992', { valueType: NUMBER })],
  [true, is('EQUALS', 'tags', '3', { valueType: NUMBER })],
  [true, is('CIDR', 'from', '10.0.0.0/8')],
  [false, is('CIDR', 'from', '10.0.0.0/99')],
  [false, is('EXISTS', 'constructor')],
  [false, is('EQUALS', 'absent', 'x', { negated: true })],
  [true, is('NOT', '', '', { operands: [is('EQUALS', 'absent', 'x')] })],
  [true, price('40', '60')],
  [false, price('10', '40')],
])('%s: %j', (passes, predicate) => {
  expect(subject.passes(predicate)).toBe(passes);
});

test('a pattern of many # does not backtrack', () => {
  const trie = new PatternTrie();
  trie.add(`${'#.a.'.repeat(100)}b`, 'never');
  trie.add('#.a', 'always');
  const found = [];
  trie.match(`${'a.'.repeat(400)}a`, found, new Steps());
  expect(found).toEqual(['always']);
});
