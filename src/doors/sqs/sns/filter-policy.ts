import { isIP } from 'node:net';
import { AttributeType, Operator, Predicate } from '#gen/api';
import { invalidValue } from '../attribute-values.js';
import type { AwsError } from '../errors.js';
import { quote } from '../errors.js';
import { AWS_LIMITS } from '../limits.js';
import { isAllowedText, isRecord, parseJson } from '../text.js';

/** Where a tested value is found. */
type Place = Pick<Predicate, 'attribute'> | Pick<Predicate, 'bodyPath'>;

interface Compiled {
  readonly predicate: Predicate;
  readonly keys: number;
  readonly combinations: number;
}

const MAX_DEPTH = 10;
const TEXT = AttributeType.ATTRIBUTE_TYPE_UNSPECIFIED;
const NUMBER = AttributeType.ATTRIBUTE_TYPE_NUMBER;

const TEXT_OPERATORS = new Map([
  ['prefix', Operator.OPERATOR_PREFIX],
  ['suffix', Operator.OPERATOR_SUFFIX],
  ['equals-ignore-case', Operator.OPERATOR_EQUALS_IGNORE_CASE],
  ['wildcard', Operator.OPERATOR_WILDCARD],
  ['cidr', Operator.OPERATOR_CIDR],
]);

const COMPARISONS = new Map<unknown, Operator>([
  ['=', Operator.OPERATOR_EQUALS],
  ['<', Operator.OPERATOR_LESS],
  ['<=', Operator.OPERATOR_LESS_OR_EQUAL],
  ['>', Operator.OPERATOR_GREATER],
  ['>=', Operator.OPERATOR_GREATER_OR_EQUAL],
]);

/** Gives null for the empty policy, which lets everything through. */
export function compileFilterPolicy(text: string, onBody: boolean): Predicate | null {
  const policy = policyIn(text);
  if (Object.keys(policy).length === 0) return null;
  const { predicate, keys, combinations } = compileObject(policy, onBody ? [] : undefined, 0);
  if (keys > AWS_LIMITS.filterKeys) throw bad(`it has more than ${AWS_LIMITS.filterKeys} keys`);
  if (combinations > AWS_LIMITS.filterCombinations) {
    throw bad(`it has more than ${AWS_LIMITS.filterCombinations} combinations of values`);
  }
  return predicate;
}

/** Empty text removes it. */
export function checkFilterPolicy(text: string): string {
  if (text !== '') policyIn(text);
  return text;
}

function policyIn(text: string): Record<string, unknown> {
  if (Buffer.byteLength(text) > AWS_LIMITS.filterPolicyBytes || !isAllowedText(text)) {
    throw bad(`it must be at most ${AWS_LIMITS.filterPolicyBytes} bytes of printable text`);
  }
  const policy = parseJson(text);
  if (!isRecord(policy)) throw bad('it must be a JSON object');
  return policy;
}

/** `path` is undefined in a policy on attributes. */
function compileObject(object: unknown, path: string[] | undefined, depth: number): Compiled {
  if (depth > MAX_DEPTH) throw bad(`it is nested more than ${MAX_DEPTH} deep`);
  if (!isRecord(object) || Object.keys(object).length === 0) {
    throw bad('a key needs a list of conditions, or an object with keys');
  }
  const parts = Object.entries(object).map(([key, value]): Compiled => {
    if (key === '$or') return compileAlternatives(value, path, depth);
    if (!Array.isArray(value)) {
      if (path) return compileObject(value, [...path, key], depth + 1);
      throw bad(`${quote(key)} needs a list: only the scope MessageBody allows nesting`);
    }
    if (value.length === 0) throw bad(`the list of ${quote(key)} is empty`);
    const place = path ? { bodyPath: [...path, key] } : { attribute: key };
    const conditions = value.map((condition) => compileCondition(condition, place));
    return {
      predicate: join(Operator.OPERATOR_ANY, conditions),
      keys: 1,
      combinations: value.length,
    };
  });
  return {
    predicate: join(
      Operator.OPERATOR_ALL,
      parts.map(({ predicate }) => predicate),
    ),
    keys: parts.reduce((sum, { keys }) => sum + keys, 0),
    combinations: parts.reduce((product, { combinations }) => product * combinations, 1),
  };
}

function compileAlternatives(list: unknown, path: string[] | undefined, depth: number): Compiled {
  if (!Array.isArray(list) || list.length < 2) throw bad('$or needs a list of two or more objects');
  const parts = list.map((object) => compileObject(object, path, depth + 1));
  return {
    predicate: join(
      Operator.OPERATOR_ANY,
      parts.map(({ predicate }) => predicate),
    ),
    keys: Math.max(...parts.map(({ keys }) => keys)),
    combinations: parts.reduce((sum, { combinations }) => sum + combinations, 0),
  };
}

function compileCondition(condition: unknown, place: Place): Predicate {
  if (!isRecord(condition)) return new Predicate({ ...equalTo(condition), ...place });
  const [name, operand] = soleEntry(condition);
  if (name === 'exists') {
    if (typeof operand !== 'boolean') throw bad('exists needs true or false');
    const exists = new Predicate({ operator: Operator.OPERATOR_EXISTS, ...place });
    return operand
      ? exists
      : new Predicate({ operator: Operator.OPERATOR_NOT, operands: [exists] });
  }
  if (name !== 'numeric' && name !== 'anything-but') {
    return new Predicate({ ...textTest(name, operand), ...place });
  }
  const operands = name === 'numeric' ? comparisons(operand) : exclusions(operand);
  return new Predicate({ operator: Operator.OPERATOR_SAME_VALUE, operands, ...place });
}

function equalTo(literal: unknown): Predicate {
  const test = (valueType: AttributeType, value: string): Predicate =>
    new Predicate({ operator: Operator.OPERATOR_EQUALS, valueType, value });
  if (typeof literal === 'string') return test(TEXT, literal);
  if (Number.isFinite(literal)) return test(NUMBER, JSON.stringify(literal));
  if (typeof literal === 'boolean') return test(AttributeType.ATTRIBUTE_TYPE_BOOLEAN, `${literal}`);
  if (literal === null) return test(AttributeType.ATTRIBUTE_TYPE_JSON, 'null');
  throw bad('a value must be a string, a number, true, false or null');
}

function textTest(name: string, value: unknown): Predicate {
  const operator = TEXT_OPERATORS.get(name);
  if (operator === undefined) throw bad(`there is no operator ${quote(name)}`);
  if (typeof value !== 'string') throw bad(`${name} needs a string`);
  if (name === 'cidr') {
    const [, address = '', bits] = /^(.*)\/(\d{1,3})$/.exec(value) ?? [];
    const family = isIP(address);
    if (!family || Number(bits) > (family === 4 ? 32 : 128)) {
      throw bad('cidr needs a range such as 10.0.0.0/24');
    }
  }
  return new Predicate({ operator, valueType: TEXT, value });
}

function comparisons(terms: unknown): Predicate[] {
  const wrong = 'numeric needs a comparison such as [">", 0], or a range such as [">", 0, "<=", 5]';
  if (!Array.isArray(terms) || (terms.length !== 2 && terms.length !== 4)) throw bad(wrong);
  const isRange = ['>', '>='].includes(terms[0]) && ['<', '<='].includes(terms[2]);
  if (terms.length === 4 && !isRange) throw bad(wrong);
  const tests = (terms.length === 2 ? [0] : [0, 2]).map((at) => {
    const operator = COMPARISONS.get(terms[at]);
    if (operator === undefined || !Number.isFinite(terms[at + 1])) throw bad(wrong);
    return new Predicate({ operator, valueType: NUMBER, value: String(terms[at + 1]) });
  });
  if (isRange && terms[1] >= terms[3]) throw bad('the bottom of a range must be below its top');
  return tests;
}

function exclusions(operand: unknown): Predicate[] {
  const [name, values] = isRecord(operand) ? soleEntry(operand) : [undefined, operand];
  const excluded = [values].flat();
  if (excluded.length === 0) throw bad('the list of anything-but is empty');
  return excluded.map((value) => {
    const test = name === undefined ? equalTo(value) : textTest(name, value);
    return new Predicate({ ...test, negated: true });
  });
}

function soleEntry(object: Record<string, unknown>): [string, unknown] {
  const [entry, ...others] = Object.entries(object);
  if (!entry || others.length > 0) throw bad('a condition must have exactly one operator');
  return entry;
}

function join(operator: Operator, operands: Predicate[]): Predicate {
  const [first] = operands;
  return first && operands.length === 1 ? first : new Predicate({ operator, operands });
}

function bad(reason: string): AwsError {
  return invalidValue('FilterPolicy', reason);
}
