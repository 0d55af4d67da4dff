import type { FigureName, Figures } from './figures.js';
import type { Running, System, SystemOptions } from './systems/system.js';

export interface TrialOptions extends SystemOptions {
  /** How long a timed load is measured. */
  readonly seconds: number;
  /** Multiplies every count and long duration. Below 1 it is for smoke tests. */
  readonly scale: number;
}

/** One measurement, on a cluster of its own unless its case shares one. */
export interface Trial<Cluster extends Running = Running> {
  readonly cluster: Cluster;
  /** On the disk under test. */
  readonly directory: string;
  /** A name that is new to the cluster. */
  readonly queue: string;
  readonly seconds: number;
  scaled(count: number): number;
}

export type Measure<Cluster extends Running = Running> = (
  trial: Trial<Cluster>,
) => Promise<Figures>;

/** One line of a case's table. */
export interface Entry {
  readonly name: string;
  readonly system: System;
  measure(trial: Trial): Promise<Figures>;
}

/** A bound on one figure, or on its ratio to the best of some others. */
export interface Target {
  readonly text: string;
  /** An entry of this case. */
  readonly entry: string;
  readonly figure: FigureName;
  /** Entries of this case, or `case/entry`. Those of other cases are run along with this one. */
  readonly over?: readonly string[];
  /** Default: `figure`. */
  readonly overFigure?: FigureName;
  readonly atLeast?: number;
  readonly atMost?: number;
  /** The manual lists it only if it is missed. */
  readonly minor?: boolean;
  /** Another way to meet it. */
  readonly or?: Target;
}

export interface Case {
  readonly name: string;
  readonly title: string;
  /** The figures by which Wherry is set against the peers. */
  readonly compare?: readonly FigureName[];
  /** How long a timed load is measured, if not for the usual time. */
  readonly seconds?: number;
  /** What it takes by design, at full scale, beyond the limit of a trial. */
  readonly minutes?: number;
  /** The entries have one system, and run in turn on one cluster of it. */
  readonly sharesCluster?: boolean;
  /** How many trials to take the median of. Default: 1. */
  readonly runs?: number;
  readonly entries: readonly Entry[];
  readonly targets?: readonly Target[];
}

export interface Group {
  readonly name: string;
  readonly title: string;
  readonly cases: readonly Case[];
}

export function entry<Cluster extends Running>(
  name: string,
  system: System<Cluster>,
  measure: Measure<Cluster>,
): Entry {
  return { name, system, measure };
}

/** The name under which an entry's results are kept. */
export function keyOf(within: Case, name: string): string {
  return name.includes('/') ? name : `${within.name}/${name}`;
}
