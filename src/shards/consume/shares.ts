// How a consumer's credit is split between the slices of its subscription.

/** While credit is too small to go round, a slice that has messages keeps it for this long. */
export const TURN_MS = 100;
/** A slice that has given a message within this time counts as in use. */
const IN_USE_MS = 1000;
/** What slices that are not in use keep of an even share. */
const IDLE_PART = 1 / 4;

export interface SliceUse {
  readonly share: number;
  /** Messages wait there. */
  readonly isReady: boolean;
  readonly deliveryTime: number;
  /** When its share last rose from zero, or fell to it. */
  readonly turnTime: number;
}

/** What each slice has at least. Zero for a small credit, all of which goes where messages wait. */
export function floorOf(credit: number, slices: number): number {
  return Math.floor((credit / slices) * IDLE_PART);
}

/** For messages of which no slice says whether they wait. */
export function planEvenShares(credit: number, slices: readonly unknown[]): number[] {
  return slices.map((_, place) => evenPart(credit, slices.length, place));
}

function evenPart(whole: number, parts: number, place: number): number {
  return Math.ceil(Math.max(0, whole - place) / parts);
}

/** The shares to aim for. They never add up to more than the credit. */
export function planShares(credit: number, slices: readonly SliceUse[], now: number): number[] {
  const shares = slices.map(({ share }) => share);
  const floor = floorOf(credit, slices.length);
  const isSound =
    shares.reduce((sum, share) => sum + share, 0) === credit &&
    shares.every((share) => share >= floor);
  const isWanted = slices.some(({ isReady }) => isReady);
  if (isSound && !isWanted) return shares;
  const isInUse = ({ isReady, deliveryTime }: SliceUse): boolean =>
    !isWanted || isReady || (floor > 0 && now - deliveryTime < IN_USE_MS);
  const rank = ({ share, turnTime }: SliceUse): number => {
    if (floor > 0) return 0;
    if (share === 0) return turnTime;
    return now - turnTime < TURN_MS ? -Number.MAX_VALUE : Number.MAX_VALUE;
  };
  const served = slices.filter(isInUse).sort((a, b) => rank(a) - rank(b));
  const spare = credit - floor * slices.length;
  return slices.map((slice) => {
    const place = served.indexOf(slice);
    return floor + (place < 0 ? 0 : evenPart(spare, served.length, place));
  });
}
