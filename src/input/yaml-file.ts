import { isAlias, isMap, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from 'yaml';
import type { Document, Node } from 'yaml';
import { messageOf, WherryError } from '../model/errors.js';
import { foldName, type Parse } from './values.js';

/** Aliases let a small file stand for a vast one. */
const MAX_VALUES = 2_000_000;

interface Source {
  readonly path: string;
  readonly aliases: ReadonlyMap<Node, Node | undefined>;
  readonly lines: LineCounter;
  valuesLeft: number;
}

/** Gives one value for each document in the text. */
export function parseYaml(path: string, text: string): YamlValue[] {
  // Copied from a web page, it looks like a space, but YAML takes it for part of a key.
  const pasted = text.split('\n').findIndex((line) => /^ *(- *)?([\w-]+:)?\u00a0/.test(line));
  if (pasted >= 0) {
    const message = `${path}, line ${pasted + 1}: replace the no-break space with a plain one.`;
    throw new WherryError('INVALID', message);
  }
  const lines = new LineCounter();
  // Every scalar stays text, so that a name such as 007 or no is not turned into something else.
  const options = {
    schema: 'failsafe',
    lineCounter: lines,
    prettyErrors: false,
    uniqueKeys: false,
  } as const;
  const documents = parseAllDocuments(text, options);
  return documents.map((document) => {
    const [error] = document.errors;
    if (error) {
      const { line } = lines.linePos(error.pos[0]);
      throw new WherryError('INVALID', `${path}, line ${line}: ${error.message}.`);
    }
    const source = {
      path,
      aliases: aliasesIn(document),
      lines,
      valuesLeft: MAX_VALUES / documents.length,
    };
    return new YamlValue(source, document.contents, '');
  });
}

/** In one pass, where the library would search the document for each alias. */
function aliasesIn(document: Document): Map<Node, Node | undefined> {
  const anchors = new Map<string, Node>();
  const aliases = new Map<Node, Node | undefined>();
  visit(document, {
    Node(_, node) {
      if (isAlias(node)) aliases.set(node, anchors.get(node.source));
      else if (node.anchor) anchors.set(node.anchor, node);
    },
  });
  return aliases;
}

/** A place in a YAML file. Whatever is wrong with it is reported with its line. */
export class YamlValue {
  readonly #source: Source;
  readonly #node: Node | null | undefined;
  readonly #offset: number;
  readonly #key: string;

  constructor(source: Source, node: unknown, key: string, offset?: number) {
    const written = node as Node | null;
    this.#source = source;
    this.#key = key;
    this.#offset = offset ?? written?.range?.[0] ?? 0;
    this.#node = isAlias(written) ? source.aliases.get(written) : written;
    if (this.#node === undefined) throw this.error('text that starts with * needs quotes.');
    if (source.valuesLeft-- < 0) throw this.error('the file holds too many values.');
  }

  get kind(): 'map' | 'list' | 'text' | 'empty' {
    const node = this.#node;
    if (isMap(node)) return 'map';
    if (isSeq(node)) return 'list';
    if (!isScalar(node)) return 'empty';
    const isNull = node.type === 'PLAIN' && /^(~|null|Null|NULL|)$/.test(String(node.value));
    return isNull ? 'empty' : 'text';
  }

  /** Whether it is a value that was written with no quotes. */
  get isBare(): boolean {
    return isScalar(this.#node) && this.#node.type === 'PLAIN';
  }

  /** Such as `wherry.yaml, line 3: peers`. */
  get place(): string {
    const { line } = this.#source.lines.linePos(this.#offset);
    return `${this.#source.path}, line ${line}${this.#key && `: ${this.#key}`}`;
  }

  error(problem: string): WherryError {
    return new WherryError('INVALID', `${this.place}: ${problem}`);
  }

  text(): string {
    if (this.kind !== 'text' || !isScalar(this.#node)) throw this.error('expected one value.');
    return String(this.#node.value);
  }

  parse<Value>(parse: Parse<Value>): Value {
    const text = this.text();
    try {
      return parse(text);
    } catch (error) {
      throw this.error(messageOf(error));
    }
  }

  items(): YamlValue[] {
    if (this.kind === 'empty') return [];
    if (!isSeq(this.#node)) throw this.error('expected a list, each item starting with "- ".');
    return this.#node.items.map((item) => new YamlValue(this.#source, item, this.#key));
  }

  /** A key may come twice: the parser's own check takes quadratic time, so callers make theirs. */
  entries(): [string, YamlValue][] {
    if (this.kind === 'empty') return [];
    if (!isMap(this.#node)) throw this.error('expected lines of the form "key: value".');
    return this.#node.items.map(({ key, value }) => {
      const keyValue = new YamlValue(this.#source, key, this.#key);
      const name = keyValue.text();
      return [name, new YamlValue(this.#source, value, name, keyValue.#offset)];
    });
  }

  /** The map's values under the given keys, however those are spelt. Any other key is refused. */
  fields<Key extends string>(
    keys: readonly Key[],
    mayBeEmpty: readonly Key[] = [],
  ): Partial<Record<Key, YamlValue>> {
    const fields: Partial<Record<Key, YamlValue>> = {};
    for (const [name, value] of this.entries()) {
      const key = keys.find((candidate) => foldName(candidate) === foldName(name));
      if (key === undefined) throw value.error(`unknown setting. Known here: ${keys.join(', ')}.`);
      if (fields[key]) throw value.error('it is given twice.');
      // Taken for "not set", a filter that lost its indentation would let everything through.
      if (value.kind === 'empty' && !mayBeEmpty.includes(key)) {
        throw value.error('it has no value. Text that starts with # needs quotes.');
      }
      fields[key] = value;
    }
    return fields;
  }
}
