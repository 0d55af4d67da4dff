import { tryParse } from '../../model/errors.js';

/** What XML 1.0 cannot carry, which is what SQS forbids. */
const FORBIDDEN = /[^\t\n\r\u0020-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

/** Far quicker to look for, and absent from most text. */
const FORBIDDEN_OR_SURROGATE = /[^\t\n\r\u0020-\uD7FF\uE000-\uFFFD]/;

export function isAllowedText(text: string): boolean {
  return !FORBIDDEN_OR_SURROGATE.test(text) || text.search(FORBIDDEN) === -1;
}

/** Writes each forbidden character as JSON would. All of them are single UTF-16 units. */
export function escapeForbidden(text: string): string {
  return text.replace(
    FORBIDDEN,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Gives undefined for text that is not JSON. */
export function parseJson(text: string): unknown {
  return tryParse(() => JSON.parse(text));
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
