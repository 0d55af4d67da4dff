import { Stamp } from '#gen/api';
import type { State } from '../state.js';

export function firstStamp({ now }: State, id: number, given: Stamp | null): Stamp {
  const featureLevel = given?.featureLevel;
  return new Stamp({ id, version: 1, createTime: now, updateTime: now, featureLevel });
}

/** Undefined if the update was made from another version than the current one. */
export function nextStamp(state: State, current: Stamp, basis: Stamp): Stamp | undefined {
  if (basis.id !== current.id || basis.version !== current.version) return undefined;
  const { featureLevel } = basis;
  return new Stamp({
    ...current,
    version: current.version + 1,
    updateTime: state.now,
    featureLevel,
  });
}
