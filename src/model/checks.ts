import type { TenantLimits } from '#gen/api';
import { WherryError } from './errors.js';

export function invalid(field: string, problem: string): WherryError {
  return new WherryError('INVALID', `Invalid ${field}: ${problem}.`, { field });
}

export function tooLarge(
  field: string,
  what: string,
  amount: number,
  limit: number,
  unit = 'bytes',
): WherryError {
  return new WherryError('TOO_LARGE', `${what} has ${amount} ${unit}, and the limit is ${limit}.`, {
    field,
  });
}

export function checkAtMost(
  field: string,
  what: string,
  amount: number,
  limit: number,
  unit?: string,
): void {
  if (amount > limit) throw tooLarge(field, what, amount, limit, unit);
}

/** An absent value passes. */
export function checkWhole(
  field: string,
  value: number | null | undefined,
  min: number,
  max: number,
): void {
  if (
    value === null ||
    value === undefined ||
    (Number.isInteger(value) && value >= min && value <= max)
  )
    return;
  throw invalid(field, `${value} is not a whole number from ${min} to ${max}`);
}

export function checkRate(field: string, value: number, max = 1e9): void {
  if (value !== 0 && !(value >= 0.001 && value <= max))
    throw invalid(field, `${value} is not a rate from 0.001 to ${max}`);
}

export function checkEnum(field: string, value: number, values: Record<number, string>): void {
  if (values[value] === undefined) throw invalid(field, `${value} is not one of its values`);
}

export function checkText(field: string, text: string, maxBytes: number): void {
  // No character takes more than three bytes for each of its UTF-16 units.
  if (text.length * 3 <= maxBytes) return;
  const bytes = Buffer.byteLength(text);
  if (bytes > maxBytes) throw tooLarge(field, `The ${field}`, bytes, maxBytes);
}

export function checkLimits(limits: TenantLimits): void {
  checkWhole('limits.maxConnections', limits.maxConnections, 0, 2 ** 32 - 1);
  checkWhole('limits.maxSubscriptions', limits.maxSubscriptions, 0, 2 ** 32 - 1);
  checkRate('limits.maxMessagesPerSecond', limits.maxMessagesPerSecond);
  checkRate('limits.maxBytesPerSecond', limits.maxBytesPerSecond, 1e12);
}
