import cluster from 'node:cluster';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Logger } from 'pino';
import { WherryError } from '../../model/errors.js';
import type { Readiness } from '../../net/ports.js';
import { openSecretFiles } from '../../net/tls/secret-files.js';
import { notReady, type Probes, serveProbes, type Use } from '../monitor.js';
import type { Settings } from '../settings.js';
import { memberName } from './layout.js';
import { mergeMetrics } from './merge-metrics.js';
import { WorkerProcess } from './worker-process.js';

const READINESS_MS = 1500;
const LIVENESS_MS = 4000;
const SCRAPE_MS = 8000;
/** A worker that keeps ending waits twice as long each time, up to this. */
const RESTART_MS = { first: 100, last: 10_000 };
/** What a stopping worker gets beyond `drainMs`, to hand over and close its files. */
const CLOSING_MS = 30_000;
const PORT_TRIES = 3;
const OWN_PORT_TAKEN = /in use.*--(worker|peer)-port/;

/** Runs a node as several processes. Resolves once they all listen. */
export async function startWorkers(
  settings: Settings,
  logger: Logger,
): Promise<{ stop(): Promise<void> }> {
  const secrets = await openSecretFiles(settings, logger);
  const supervisor = new Supervisor(settings, logger);
  const monitor = await serveProbes(supervisor, settings, secrets, logger);
  const stop = async (): Promise<void> => {
    await supervisor.stop();
    monitor.close();
    secrets.close();
  };
  try {
    await supervisor.start();
  } catch (error) {
    await stop();
    throw error;
  }
  return { stop };
}

class Supervisor implements Probes {
  /** The latest run of each worker, by its number. */
  readonly #runs = new Map<number, WorkerProcess>();
  #stopping = false;

  constructor(
    private readonly settings: Settings,
    private readonly logger: Logger,
  ) {}

  async start(): Promise<void> {
    // Left to the kernel, most connections would go to one or two workers.
    cluster.schedulingPolicy = cluster.SCHED_RR;
    cluster.setupPrimary({
      exec: fileURLToPath(import.meta.resolve('#worker')),
      args: [],
      serialization: 'advanced',
    });
    // One that is frozen would not notice that this process has gone.
    process.once('exit', () => this.#runs.forEach((run) => run.kill()));
    const workers = Array.from({ length: this.settings.workers }, (_, index) => index + 1);
    await Promise.all(workers.map((worker) => this.#startFirst(worker)));
    for (const worker of workers) void this.#keepRunning(worker);
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    const timeoutMs = this.settings.drainMs + CLOSING_MS;
    await Promise.all(Array.from(this.#runs.values(), (run) => run.stop(timeoutMs)));
  }

  /** A client may be given to any worker, so the node is ready when all of them are. */
  async readiness(use: Use): Promise<Readiness> {
    const { name } = this.settings;
    if (this.#stopping) return notReady(name, 'it is stopping');
    const views = await Promise.all(
      Array.from(this.#runs, async ([worker, run]) => {
        const view = await run.ask(use, READINESS_MS);
        const silence = run.isRunning ? 'it does not answer' : 'it is starting';
        return view ?? notReady(memberName(name, worker), silence);
      }),
    );
    const [first = notReady(name, 'it is starting')] = views;
    const unready = views.find((view) => !view.ready);
    if (!unready || unready === first) return first;
    return { ...first, ready: false, problem: `${unready.node}: ${unready.problem}` };
  }

  /** A worker that has ended is started again, but one that hangs needs the node restarted. */
  async isAlive(): Promise<boolean> {
    const alive = Array.from(
      this.#runs.values(),
      async (run) => (await run.ask('consume', LIVENESS_MS)) !== undefined || !run.isRunning,
    );
    return (await Promise.all(alive)).every(Boolean);
  }

  async *metrics(): AsyncGenerator<string> {
    const pages = await Promise.all(
      Array.from(this.#runs, async ([worker, run]) => {
        const page = await run.ask('metrics', SCRAPE_MS);
        const own =
          gauge('wherry_worker_up', '1 if the worker answered.', page ? 1 : 0) +
          gauge('wherry_worker_pid', 'Its process id.', run.pid);
        return [worker, own + (page ?? '')] as const;
      }),
    );
    yield* mergeMetrics(new Map(pages));
  }

  /** A port that a worker has found free can go to some connection before it listens there. */
  async #startFirst(worker: number): Promise<void> {
    for (let tries = 1; ; tries++) {
      const run = this.#fork(worker);
      if (await run.started) return;
      const reason = await run.ended;
      if (this.#stopping || tries === PORT_TRIES || !OWN_PORT_TAKEN.test(reason))
        throw new WherryError('UNAVAILABLE', reason);
      this.logger.warn({ worker, reason }, "a worker's port was taken, so it is started again");
    }
  }

  #fork(worker: number): WorkerProcess {
    const run = new WorkerProcess(this.settings, worker);
    this.#runs.set(worker, run);
    return run;
  }

  async #keepRunning(worker: number): Promise<void> {
    let pauseMs = RESTART_MS.first;
    for (let run = this.#runs.get(worker)!; ; run = this.#fork(worker)) {
      const since = performance.now();
      const reason = await run.ended;
      if (performance.now() - since > RESTART_MS.last) pauseMs = RESTART_MS.first;
      await sleep(pauseMs);
      if (this.#stopping) return;
      this.logger.error({ worker, reason }, 'a worker has ended, and is started again');
      pauseMs = Math.min(2 * pauseMs, RESTART_MS.last);
    }
  }
}

function gauge(name: string, help: string, value: number): string {
  return `# HELP ${name} ${help}\n# TYPE ${name} gauge\n${name} ${value}\n`;
}
