import { invalid, quote } from './errors.js';
import { type Extras, type Strings } from './extras.js';
import { readExtra, withExtra, without } from './extras.js';
import { AWS_LIMITS } from './limits.js';
import { isAllowedText } from './text.js';

const TAGS = 'sqs.tags';

export function tagsIn(extras: Extras): Strings {
  return readExtra(extras, TAGS);
}

export function hasTags(extras: Extras, wanted: Strings): boolean {
  const tags = tagsIn(extras);
  return Object.entries(wanted).every(([key, value]) => tags[key] === value);
}

export function withTags(extras: Extras, added: Strings): Extras {
  const tags = { ...tagsIn(extras), ...added };
  const entries = Object.entries(tags);
  if (entries.length === 0) return extras;
  if (entries.length > AWS_LIMITS.tags)
    throw invalid(`At most ${AWS_LIMITS.tags} tags are allowed.`);
  for (const [key, value] of entries) {
    if (key === '' || key.length > 128 || value.length > 256 || !isAllowedText(key + value)) {
      throw invalid(
        `The tag ${quote(key)} needs a key of 1 to 128 printable characters, and a value of up to 256.`,
      );
    }
  }
  return withExtra(extras, TAGS, tags);
}

export function withoutTags(extras: Extras, keys: readonly string[]): Extras {
  return withExtra(extras, TAGS, without(tagsIn(extras), keys));
}
