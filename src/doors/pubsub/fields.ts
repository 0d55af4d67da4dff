// Checks and conversions for the kinds of field that several resources have.
import { Duration, Timestamp } from '#gen/google';
import { invalid, quoted } from './errors.js';
import { GOOGLE_LIMITS, type Range } from './limits.js';

const LABEL_KEY = /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u;
const LABEL_VALUE = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;

export function inRange(field: string, value: number, { min, max }: Range): number {
  if (value >= min && value <= max) return value;
  throw invalid(`${field} is ${value}, but must be from ${min} to ${max}.`);
}

/** Rounds up, so that a message of an earlier millisecond counts as earlier. */
export function toMs({ seconds, nanos }: Duration | Timestamp): number {
  return seconds * 1000 + Math.ceil(nanos / 1e6);
}

export function durationInRange(field: string, duration: Duration, { min, max }: Range): number {
  const ms = toMs(duration);
  inRange(`${field}, in seconds,`, ms / 1000, { min: min / 1000, max: max / 1000 });
  return ms;
}

export function toDuration(ms: number): Duration {
  return new Duration({ seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 });
}

export function toTimestamp(ms: number): Timestamp {
  return new Timestamp({ seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 });
}

export function checkedLabels(labels: Record<string, string>): Record<string, string> {
  const entries = Object.entries(labels);
  inRange('The number of labels', entries.length, { min: 0, max: GOOGLE_LIMITS.labels });
  for (const [key, value] of entries) {
    if (LABEL_KEY.test(key) && LABEL_VALUE.test(value)) continue;
    throw invalid(
      `Invalid label ${quoted(key)}: keys and values have up to 63 lower-case letters, digits, _ and -, and a key starts with a letter.`,
    );
  }
  return labels;
}

export function required<Value>(field: string, value: Value | null | undefined): Value {
  if (value === null || value === undefined) throw invalid(`${field} is required.`);
  return value;
}

/** An empty message, map or list is how clients say "none". */
function holdsSomething(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return Boolean(value);
  return Object.values(value).some(holdsSomething);
}

export function refuseCloudField(field: string, value: unknown): void {
  if (!holdsSomething(value)) return;
  throw invalid(`${field} needs Google's cloud, and Wherry does not support it. Leave it unset.`);
}
