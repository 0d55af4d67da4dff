import type { FigureName, Figures } from './figures.js';
import type { Running, System, SystemOptions } from './systems/system.js';

export interface TrialOptions extends SystemOptions {
  /** How long a timed load is measured. */
  readonly seconds: number;
  /** Multiplies every count and long duration. Below 1 it is for smoke tests. */
  readonly scale: number;
}

/** One measurement, on a cluster of its own. */
export interface Trial<Cluster extends Running = Running> {
  readonly cluster: Cluster;
  /** On the disk under test. */
  readonly directory: string;
  readonly seconds: number;
  scaled(count: number): number;
}

export type Measure<Cluster extends Running = Running> = (
  trial: Trial<Cluster>,
) => Promise<Figures>;

/** One line of a case's table. */
export interface Entry {
  readonly name: string;
  readonly system: Pick<System, 'name' | 'lacks'>;
  run(options: TrialOptions): Promise<Figures>;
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
  /** Another way to meet it. */
  readonly or?: Target;
}

export interface Case {
  readonly name: string;
  readonly title: string;
  /** The figure to draw. */
  readonly chart?: FigureName;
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
  return {
    name,
    system,
    async run(options) {
      const cluster = await system.start(options);
      try {
        const scaled = (count: number): number => Math.ceil(count * options.scale);
        return await measure({
          cluster,
          directory: options.directory,
          seconds: options.seconds,
          scaled,
        });
      } finally {
        await cluster.stop();
      }
    },
  };
}

/** The name under which an entry's results are kept. */
export function keyOf(within: Case, name: string): string {
  return name.includes('/') ? name : `${within.name}/${name}`;
}
