import { ConsumeStart } from '#gen/api';
import { shardOfPosition } from '../../model/shards.js';
import type { Context } from '../context.js';
import { Feed, type FeedListener } from './feed.js';
import type { Settler } from './settler.js';

/** With less credit than this for each slice, one stream serves all, and the broker shares it out. */
const SLICE_CREDIT_MIN = 256;

/** A consumer's streams: one, or with ample credit, one to the leader of each slice. */
export class Feeds {
  maxMessages: number;
  /** The first also serves the slices that are added later. */
  private readonly parts: { readonly feed: Feed; readonly settler: Settler }[] = [];
  private homes: readonly number[] = [];
  private isSplit = false;
  private readonly stopping = new AbortController();
  private readonly starting = new Set<Feed>();

  constructor(
    private readonly context: Context,
    private readonly start: ConsumeStart,
    private readonly listener: FeedListener,
    private readonly settlerOf: (feed: Feed) => Settler,
  ) {
    this.maxMessages = start.maxMessages;
    this.add(start);
  }

  /** Resolves once it has been stopped and its streams have ended. Rejects if the broker refuses one. */
  async run(): Promise<void> {
    const { context, start, parts } = this;
    // Each stream would take a key of its own.
    const takesKey = start.holdKey === '';
    const maySplit = this.isAmple(2) && !start.exclusive && !start.create && !takesKey;
    if (context.placement.isSharded && maySplit) await this.split();
    await Promise.all(parts.map(({ feed }) => feed.run()));
  }

  settlerFor(position: number): Settler {
    const { parts, homes } = this;
    const at = parts.length === 1 ? 0 : homes.indexOf(shardOfPosition(homes, position));
    return parts[Math.max(0, at)]!.settler;
  }

  setCredit(maxMessages: number): void {
    const [first, ...others] = this.parts.map(({ feed }) => feed);
    this.maxMessages = maxMessages;
    if (this.isSplit && !this.isAmple(this.parts.length)) {
      this.isSplit = false;
      for (const feed of others) feed.idle();
      return first!.takeAllSlices(maxMessages);
    }
    if (!this.isSplit) return first!.setCredit(maxMessages);
    for (const { feed } of this.parts) feed.setCredit(Math.floor(maxMessages / this.parts.length));
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all(this.parts.map(({ feed }) => feed.stop()));
  }

  end(): void {
    for (const { feed } of this.parts) feed.end();
  }

  cancel(): void {
    for (const { feed } of this.parts) feed.cancel();
  }

  private isAmple(slices: number): boolean {
    return this.maxMessages >= slices * SLICE_CREDIT_MIN;
  }

  private async split(): Promise<void> {
    const { start } = this;
    const homes = await this.context.placement.homesOf(start.namespace, start.subscription);
    if (homes.length < 2 || !this.isAmple(homes.length) || this.stopping.signal.aborted) return;
    this.homes = homes;
    this.isSplit = true;
    start.maxMessages = Math.floor(this.maxMessages / homes.length);
    start.maxBytes = Math.ceil(start.maxBytes / homes.length);
    for (const slice of homes.slice(1)) this.add(new ConsumeStart({ ...start, slice }));
    start.otherStreams = homes.slice(1);
  }

  private add(start: ConsumeStart): void {
    const { listener, starting } = this;
    const feed: Feed = new Feed(this.context, start, {
      onRuns: (runs) => listener.onRuns(runs),
      onStarted: (started) => {
        starting.delete(feed);
        listener.onStarted(started, starting.size === 0);
      },
    });
    starting.add(feed);
    this.parts.push({ feed, settler: this.settlerOf(feed) });
  }
}
