import type { ClusterControl } from '../../../model/cluster.js';

const CHECK_MS = 500;

/** Follows whether this member leads the root group, and so coordinates all groups. */
export class Leadership {
  /** When it was first seen to lead in this term. */
  since = 0;
  /** Called before anything is done in another term. */
  onChange: (() => void) | undefined;
  readonly #timer: NodeJS.Timeout;
  #ledTerm: number | undefined;

  constructor(
    private readonly cluster: ClusterControl,
    private readonly onLead: () => void,
  ) {
    this.#timer = setInterval(() => void this.check().catch(() => {}), CHECK_MS).unref();
  }

  /** Gives the member that leads, or nothing while there is none. */
  async check(): Promise<{ readonly leader: string; readonly isOurs: boolean }> {
    const { leader, node, term } = await this.cluster.status({ brief: true });
    const isOurs = leader === node;
    if (this.#ledTerm !== (isOurs ? term : undefined)) {
      this.#ledTerm = isOurs ? term : undefined;
      this.since = performance.now();
      this.onChange?.();
      if (isOurs) this.onLead();
    }
    return { leader, isOurs };
  }

  close(): void {
    clearInterval(this.#timer);
    this.onChange?.();
  }
}
