// Update masks. A path names a field, or with dots a field inside it.
import * as google from '#gen/google';
import { invalid, quoted } from './errors.js';

/** By mask path: how to copy that field of a request into a draft. An absent field resets it. */
export type Setters<Wanted, Draft> = Record<string, (wanted: Wanted, draft: Draft) => void>;

type Fields = Record<string, unknown>;

/** The messages whose fields a mask may name, by their paths. */
const NESTED = new Map<string, new (fields?: object) => object>([
  ['schema_settings', google.SchemaSettings],
  ['message_storage_policy', google.MessageStoragePolicy],
  ['ingestion_data_source_settings', google.IngestionDataSourceSettings],
  ['expiration_policy', google.ExpirationPolicy],
  ['dead_letter_policy', google.DeadLetterPolicy],
  ['retry_policy', google.RetryPolicy],
  ['push_config', google.PushConfig],
  ['push_config.oidc_token', google.PushConfig.OidcToken],
  ['push_config.no_wrapper', google.PushConfig.NoWrapper],
  ['bigquery_config', google.BigQueryConfig],
  ['bigtable_config', google.BigtableConfig],
  ['cloud_storage_config', google.CloudStorageConfig],
]);

/** A checked mask, over the setters of one kind of resource. */
export class Mask<Wanted extends object, Draft> {
  private readonly paths: string[];

  constructor(
    private readonly setters: Setters<Wanted, Draft>,
    mask: google.FieldMask | null,
  ) {
    this.paths = [...new Set(mask?.paths)];
    if (this.paths.length === 0) throw invalid('update_mask must name at least one field.');
    const unknown = this.paths.find((path) => !this.isUpdatable(path));
    if (unknown !== undefined)
      throw invalid(`Invalid update_mask: ${quoted(unknown)} is not a field that can be updated.`);
  }

  /** Whether it names the field, or one inside it. */
  touches(field: string): boolean {
    return this.paths.some((path) => `${path}.`.startsWith(`${field}.`));
  }

  /** `current`, with the named fields taken from `wanted`. */
  merge(wanted: Wanted, current: Wanted): Wanted {
    let fields: object = { ...current };
    for (const path of this.paths) fields = withField(fields, wanted, path.split('.'));
    return Object.assign(Object.create(current), fields);
  }

  /** Runs the setters in their own order. Of `current`, they see what the mask leaves of a message. */
  apply(wanted: Wanted, draft: Draft, current = wanted): void {
    const merged = this.merge(wanted, current);
    for (const [field, set] of Object.entries(this.setters)) {
      const own = (path: string): boolean =>
        path === field || (!Object.hasOwn(this.setters, path) && path.startsWith(`${field}.`));
      if (this.paths.some(own)) set(merged, draft);
    }
  }

  private isUpdatable(path: string): boolean {
    if (Object.hasOwn(this.setters, path)) return true;
    const [, parent = '', field = ''] = /^([a-z_.]{1,60})\.([a-z][a-z_]{0,60})$/.exec(path) ?? [];
    const Parent = NESTED.get(parent);
    if (!Parent || !this.isUpdatable(parent)) return false;
    // A generated class has each field's default, and nothing else, as a plain value of its prototype.
    const descriptor = Object.getOwnPropertyDescriptor(Parent.prototype, camelCase(field));
    return descriptor?.value !== undefined && typeof descriptor.value !== 'function';
  }
}

function camelCase(name: string): string {
  return name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

function withField(into: object, from: object, names: string[], depth = 0): Fields {
  const key = camelCase(names[depth]!);
  const [kept, given] = [(into as Fields)[key], (from as Fields)[key]];
  if (depth === names.length - 1) return { ...into, [key]: given };
  if (!kept && !given) return { ...into };
  const Message = NESTED.get(names.slice(0, depth + 1).join('.'))!;
  const inner = withField(kept ?? {}, given ?? new Message(), names, depth + 1);
  return { ...into, [key]: new Message(inner) };
}
