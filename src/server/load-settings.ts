import { dirname, resolve } from 'node:path';
import { messageOf, WherryError } from '../model/errors.js';
import { DEFAULT_TUNING } from '../replica/options.js';
import {
  checkSettings,
  declaredSettings,
  flagOf,
  SETTINGS,
  type Setting,
  type SettingKey,
  type Settings,
  variableOf,
} from './settings.js';
import { readTextFile } from '../input/text-file.js';
import { kebabCase } from '../input/values.js';
import type { YamlValue } from '../input/yaml-file.js';

export const CONFIG_VARIABLE = 'WHERRY_CONFIG';

const ELECTION_HEARTBEATS = DEFAULT_TUNING.electionMs / DEFAULT_TUNING.heartbeatMs;

/** What Kubernetes and Docker links put in the environment for a service named wherry or wherry-x. */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)$/;
const SERVICE_URL = /^(tcp|udp|sctp):\/\//;

interface Given {
  readonly text: string;
  readonly source: string;
}
type Layer = Map<SettingKey, Given>;

interface SettingSources {
  /** By key, with `config` for the file. */
  readonly flags: Readonly<Record<string, string | boolean | undefined>>;
  readonly env: NodeJS.ProcessEnv;
  /** `WHERRY_*` variables that are meant for other commands. */
  readonly otherVariables: readonly string[];
}

/** A flag beats a variable, which beats the config file. */
export async function loadSettings(sources: SettingSources): Promise<Settings> {
  const config = sources.flags.config ?? sources.env[CONFIG_VARIABLE];
  const given: Layer = new Map([
    ...(config ? await fromFile(String(config)) : []),
    ...fromVariables(sources),
    ...fromFlags(sources),
  ]);
  const values = declaredSettings().map(([key, setting]) => [key, parse(setting, given.get(key))]);
  const parsed = Object.fromEntries(values) as Settings;
  const leastMs = given.has('electionMs') ? 0 : Math.ceil(ELECTION_HEARTBEATS * parsed.heartbeatMs);
  const settings = { ...parsed, electionMs: Math.max(parsed.electionMs, leastMs) };
  checkSettings(settings);
  return settings;
}

function parse(setting: Setting<unknown>, given: Given | undefined): unknown {
  if (!given) return setting.default === undefined ? undefined : setting.parse(setting.default);
  try {
    return setting.parse(given.text.trim());
  } catch (error) {
    throw new WherryError('INVALID', `${given.source}: ${messageOf(error)}`);
  }
}

function fromFlags({ flags }: SettingSources): Layer {
  const layer: Layer = new Map();
  for (const [key] of declaredSettings()) {
    if (flags[key] !== undefined) layer.set(key, { text: `${flags[key]}`, source: flagOf(key) });
  }
  return layer;
}

function fromVariables({ env, otherVariables }: SettingSources): Layer {
  const keys = new Map(declaredSettings().map(([key]) => [variableOf(key), key]));
  const layer: Layer = new Map();
  for (const [variable, text] of Object.entries(env)) {
    if (!variable.startsWith('WHERRY_') || !text) continue;
    if (SERVICE_LINK.test(variable) || SERVICE_URL.test(text)) continue;
    const key = keys.get(variable);
    if (key) {
      layer.set(key, { text, source: variable });
    } else if (variable !== CONFIG_VARIABLE && !otherVariables.includes(variable)) {
      const message = `The variable ${variable} is not a setting. Unset it, or see "wherry serve --help" for the names.`;
      throw new WherryError('INVALID', message);
    }
  }
  return layer;
}

async function fromFile(path: string): Promise<Layer> {
  // The YAML parser is large, and most nodes have no file.
  const { parseYaml } = await import('../input/yaml-file.js');
  const keys = Object.keys(SETTINGS).map(kebabCase);
  const layer: Layer = new Map();
  const content = await readTextFile(path);
  // With only defaults, a member of a cluster would found one of its own.
  if (content.trim() === '') throw new WherryError('INVALID', `${path} is empty.`);
  for (const document of parseYaml(path, content)) {
    const fields = document.fields(keys, ['peers']);
    for (const [key, { isPath }] of declaredSettings()) {
      const value = fields[kebabCase(key)];
      if (!value) continue;
      if (layer.has(key)) throw value.error('it is given twice.');
      const text = isPath ? resolve(dirname(path), value.text().trim()) : asTyped(value);
      layer.set(key, { text, source: value.place });
    }
  }
  return layer;
}

/** A list or a map, as a flag would give it. */
function asTyped(value: YamlValue): string {
  if (value.kind === 'list' || value.kind === 'empty') return value.items().map(flatMap).join();
  return flatMap(value);
}

function flatMap(value: YamlValue): string {
  if (value.kind !== 'map') return value.text();
  return value
    .entries()
    .map(([name, item]) => `${name}=${item.text()}`)
    .join();
}
