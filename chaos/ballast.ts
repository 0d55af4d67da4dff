import { randomBytes } from 'node:crypto';
import { inParallel, until } from '../cluster/harness/wait.js';
import type { LocalNode } from '../cluster/index.js';
import { connect } from '../src/client/index.js';
import type { Rig } from './rig.js';

const NAME = 'chaos-ballast';
const BATCH_BYTES = 512 * 1024;

/** A backlog that a fault makes for itself, to be sure of what the nodes must hold. */
export class Ballast {
  readonly body: Buffer;

  constructor(
    private readonly rig: Rig,
    private readonly count: number,
    bodyBytes: number,
  ) {
    this.body = randomBytes(bodyBytes);
  }

  /** With a width of 1, each message has an entry of its own. */
  async publish(width: number): Promise<void> {
    const { admin, patienceMs: timeoutMs } = this.rig;
    await admin.createSubscription(NAME);
    await inParallel(this.count, width, () =>
      admin.publish({ subscription: NAME }, this.body, { timeoutMs }),
    );
  }

  /** Reads all of it from that node's own disk. The node may be busy mending it at first. */
  async check(node: LocalNode): Promise<void> {
    const intact = await until(
      `${node.name} to give its backlog`,
      () => this.read(node),
      this.rig.patienceMs,
    );
    if (intact !== this.count)
      throw new Error(`${node.name} has ${intact} of ${this.count} messages intact`);
  }

  async remove(): Promise<void> {
    await this.rig.admin.deleteSubscription(NAME);
  }

  private async read(node: LocalNode): Promise<number> {
    const reader = await connect(node.address, { discover: false });
    const maxMessages = Math.ceil(BATCH_BYTES / this.body.length);
    try {
      for (let [from, intact] = [0, 0]; ;) {
        const page = await reader.peek(NAME, { maxMessages, from });
        if (page.length === 0) return intact;
        intact += page.filter(({ data }) => data.equals(this.body)).length;
        from = page.at(-1)!.position + 1;
      }
    } finally {
      await reader.close();
    }
  }
}
