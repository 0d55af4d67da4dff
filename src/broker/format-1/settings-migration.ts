import { isDeepStrictEqual } from 'node:util';
import { Stamp, Subscription, Topic } from '#gen/api';
import {
  type DoorMigration,
  type ExtrasMigration,
  FEATURE_LEVEL,
  needsUpgrade,
  NEW_SUBSCRIPTION_FIELDS,
  NEW_TOPIC_FIELDS,
} from '../../model/feature-level.js';

type Resource = Topic | Subscription;

interface Kind<Settings extends Resource> {
  readonly type: new (fields?: Partial<Settings>) => Settings;
  /** Those that format 1 does not have. */
  readonly newFields: readonly (keyof Settings & string)[];
  readonly migrations: readonly ExtrasMigration<Settings>[];
}

/** Shows the settings of format 1 as those of today, and stores today's as format 1 while it must. */
export class SettingsMigration {
  private readonly topics: Kind<Topic>;
  private readonly subscriptions: Kind<Subscription>;
  private readonly lifted = new WeakMap<Resource, Resource>();

  constructor(doors: readonly DoorMigration[]) {
    this.topics = {
      type: Topic,
      newFields: NEW_TOPIC_FIELDS,
      migrations: doors.flatMap(({ topic }) => topic ?? []),
    };
    this.subscriptions = {
      type: Subscription,
      newFields: NEW_SUBSCRIPTION_FIELDS,
      migrations: doors.flatMap(({ subscription }) => subscription ?? []),
    };
  }

  topic(stored: Topic): Topic {
    return this.present(this.topics, stored);
  }

  subscription(stored: Subscription): Subscription {
    return this.present(this.subscriptions, stored);
  }

  topicToStore(settings: Topic, isLevel1: boolean): Topic {
    return toStore(this.topics, settings, isLevel1);
  }

  subscriptionToStore(settings: Subscription, isLevel1: boolean): Subscription {
    return toStore(this.subscriptions, settings, isLevel1);
  }

  private present<Settings extends Resource>(kind: Kind<Settings>, stored: Settings): Settings {
    if (stored.stamp?.featureLevel) return stored;
    const settings = (this.lifted.get(stored) as Settings | undefined) ?? lift(kind, stored);
    this.lifted.set(stored, settings);
    return settings;
  }
}

function lift<Settings extends Resource>(
  { migrations }: Kind<Settings>,
  stored: Settings,
): Settings {
  return migrations.reduce((settings, migration) => migration.lift(settings), stored);
}

function toStore<Settings extends Resource>(
  kind: Kind<Settings>,
  settings: Settings,
  isLevel1: boolean,
): Settings {
  const stamp = new Stamp({ ...settings.stamp, featureLevel: isLevel1 ? 0 : FEATURE_LEVEL });
  if (!isLevel1) return new kind.type({ ...settings, stamp });
  const defaults = new kind.type();
  const lowered = kind.migrations.reduce((each, door) => door.lower?.(each) ?? each, settings);
  const stored = new kind.type({ ...lowered, stamp });
  for (const field of kind.newFields) stored[field] = defaults[field];
  const kept = lift(kind, stored);
  const lost = kind.newFields.find(
    (field) => settings[field] !== defaults[field] && !isSame(settings[field], kept[field]),
  );
  if (lost) throw needsUpgrade(lost);
  return stored;
}

/** A field of a nested message may be its own, or a default from its prototype. */
function isSame(a: unknown, b: unknown): boolean {
  const plain = (value: unknown): unknown =>
    value instanceof Object ? new Map(Object.entries(value).filter(([, each]) => each)) : value;
  return isDeepStrictEqual(plain(a), plain(b));
}
