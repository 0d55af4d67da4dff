import { Snapshot, Subscription, Topic } from '#gen/api';
import { type Authority, Name, Scopes } from '#gen/state';
import type { QueueBroker, Change, ListOptions, Page, ReadOptions } from '../../model/broker.js';
import { checkWhole } from '../../model/checks.js';
import { DEFAULT_NAMESPACE, type Ref } from '../../model/names.js';
import type { NameMap } from '../../state/catalog/name-map.js';
import type { NamespaceState } from '../../state/catalog/namespace-state.js';
import { checkReplay, upstreamOf } from '../../state/jobs/seek.js';
import { type State } from '../../state/state.js';
import type { CommandSequencer } from '../command-sequencer.js';
import type { DiskGuard } from '../disk-guard.js';
import { checkUnchanged, type FIXED } from '../settings.js';

/** The options of one of the Broker's methods. */
export type OptionsOf<Method extends keyof QueueBroker> = QueueBroker[Method] extends (
  first: never,
  options: infer Options,
) => unknown
  ? NonNullable<Options>
  : never;

/** What a connection's calls on every kind of resource share. */
export abstract class ResourceCalls {
  constructor(
    protected readonly sequencer: CommandSequencer,
    protected readonly disk: DiskGuard,
  ) {}

  /** Apply checks what a seek replays. Level 1 cannot, so this node's copy of the bindings must do. */
  protected replayScopes(
    topics: readonly Ref[],
    patterns: readonly Ref[] | undefined,
  ): Scopes | null {
    const { isLevel1, state } = this.sequencer.core;
    const scopes = patterns ? new Scopes({ patterns: patterns.map(patternOf) }) : null;
    if (!isLevel1) return scopes;
    checkReplay(
      upstreamOf(
        state,
        topics.flatMap((each) => state.catalog.findTopic(each) ?? []),
      ),
      scopes,
    );
    return null;
  }

  /** Sees all that was confirmed and all that this connection has called for, unless a cached answer will do. */
  protected async lookUp<Result>(
    options: ReadOptions | undefined,
    query: (state: State) => Result,
  ): Promise<Result> {
    const { sequencer } = this;
    if (options?.cached) {
      try {
        return query(sequencer.core.state);
      } catch {
        // This node may be behind.
      }
    }
    await sequencer.drained();
    return sequencer.core.read(query);
  }

  protected list<Value, Item>(
    namespace: string,
    options: ListOptions | undefined,
    select: (space: NamespaceState) => NameMap<Value> | undefined,
    show: (value: Value) => Item,
  ): Promise<Page<Item>> {
    return this.lookUp({}, ({ catalog }) => {
      checkWhole('limit', options?.limit, 0, Number.MAX_SAFE_INTEGER);
      const space = catalog.namespaces.get(namespace || DEFAULT_NAMESPACE);
      const { items, next } = (space && select(space))?.page(options) ?? { items: [], next: '' };
      return { items: items.map(show), next };
    });
  }

  protected async update<Resource extends Topic | Subscription | Snapshot>(
    kind: keyof typeof FIXED,
    get: () => Promise<Resource>,
    change: Change<Resource>,
    put: (next: Resource, authority: Authority | null) => Promise<Resource | undefined>,
  ): Promise<Resource> {
    const authority = this.sequencer.authority();
    for (;;) {
      const current = await get();
      const next = change(current);
      checkUnchanged(kind, current, next);
      next.stamp = current.stamp;
      const updated = await put(next, authority);
      if (updated) return updated;
    }
  }
}

export function patternOf({ namespace, name }: Ref): Name {
  return new Name({ namespace, name });
}
