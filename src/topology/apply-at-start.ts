import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Broker } from '../model/broker.js';
import { hasCode, messageOf } from '../model/errors.js';
import { DEFAULT_NAMESPACE } from '../model/names.js';
import { brokerCatalog } from './broker-catalog.js';
import type { Topology } from './topology.js';
import { planChanges, runChanges } from './plan.js';
import { readTopology } from './read-topology.js';

const RETRY_MS = 250;

/** The file of the `apply` setting. */
export class StartupFile {
  /** Keeps the node from being ready, so that a client that waits for that finds its topics. */
  problem = 'it is applying its file';
  readonly #stopped = new AbortController();

  private constructor(
    private readonly path: string,
    private readonly topology: Topology,
  ) {}

  /** A file that cannot be read stops the node before it joins anything. */
  static async read(path: string): Promise<StartupFile> {
    return new StartupFile(path, await readTopology(path, DEFAULT_NAMESPACE));
  }

  /** Waits for a leader. A file that the cluster refuses is logged, and must not take the node down. */
  async apply(broker: Broker, logger: Logger): Promise<void> {
    const file = this.path;
    for (const note of this.topology.notes) logger.warn({ file }, note);
    while (!this.#stopped.signal.aborted) {
      try {
        const changes = await planChanges(this.topology, (name) => brokerCatalog(broker, name));
        await runChanges(changes, ({ action, namespace, name }) => {
          logger.debug({ namespace, resource: name }, action);
        });
        logger.info({ file, changes: changes.length }, 'applied the file');
        break;
      } catch (error) {
        if (!hasCode(error, 'UNAVAILABLE', 'UNKNOWN', 'CLOSED')) {
          logger.error({ file }, `the file was not applied: ${messageOf(error)}`);
          break;
        }
        await sleep(RETRY_MS);
      }
    }
    this.problem = '';
  }

  stop(): void {
    this.#stopped.abort();
  }
}
