import type { Steps } from './steps.js';

/** A node costs a hundred times its word, so only this many words of a pattern get one. */
const DEPTH_MAX = 6;
const NODE_STEPS = 4;
const VALUE_STEPS = 2;

/** Most nodes have one way on or one value, so each part is made when it is first needed. */
class Node<Value> {
  byWord: Map<string, Node<Value>> | undefined = undefined;
  anyWord: Node<Value> | undefined = undefined;
  anyWords: Node<Value> | undefined = undefined;
  /** Those whose patterns end here. */
  values: Set<Value> | undefined = undefined;
  /** Those whose patterns go on past the deepest node, with the whole pattern of each. */
  longer: Map<Value, string> | undefined = undefined;
  /** The match that last tried `longer`. */
  tried = 0;
  /** For a `#`: the match that last came here, and the earliest word that it went on from. */
  visit = 0;
  earliest = 0;

  get isLeaf(): boolean {
    return !this.byWord && !this.anyWord && !this.anyWords && !this.longer;
  }

  child(word: string): Node<Value> | undefined {
    return word === '*' ? this.anyWord : word === '#' ? this.anyWords : this.byWord?.get(word);
  }

  setChild(word: string, child: Node<Value> | undefined): void {
    if (word === '*') this.anyWord = child;
    else if (word === '#') this.anyWords = child;
    else if (child) (this.byWord ??= new Map()).set(word, child);
    else if (this.byWord?.delete(word) && this.byWord.size === 0) this.byWord = undefined;
  }
}

interface Match<Value> {
  readonly words: readonly string[];
  readonly found: Value[];
  readonly steps: Steps;
}

/** Patterns of dot-separated words, in which `*` is one word and `#` is any number of them. */
export class PatternTrie<Value> {
  private readonly root = new Node<Value>();
  private visits = 0;

  add(pattern: string, value: Value): void {
    const words = wordsOf(pattern, DEPTH_MAX + 1);
    let node = this.root;
    for (const word of words.slice(0, DEPTH_MAX)) {
      let child = node.child(word);
      if (!child) node.setChild(word, (child = new Node()));
      node = child;
    }
    if (words.length > DEPTH_MAX) (node.longer ??= new Map()).set(value, pattern);
    else (node.values ??= new Set()).add(value);
  }

  delete(pattern: string, value: Value): void {
    const words = wordsOf(pattern, DEPTH_MAX);
    const path = [this.root];
    for (const word of words) path.push(path.at(-1)!.child(word)!);
    const end = path.at(-1)!;
    if (end.values?.delete(value) && end.values.size === 0) end.values = undefined;
    if (end.longer?.delete(value) && end.longer.size === 0) end.longer = undefined;
    for (let depth = words.length; depth > 0; depth--) {
      const node = path[depth]!;
      if (node.values || !node.isLeaf) return;
      path[depth - 1]!.setChild(words[depth - 1]!, undefined);
    }
  }

  /** Adds the values whose patterns match. It tries each node at each word once at most. */
  match(key: string, found: Value[], steps: Steps): void {
    steps.take(key.length);
    this.visits++;
    this.walk(this.root, 0, { words: wordsOf(key), found, steps });
  }

  private walk(node: Node<Value>, at: number, match: Match<Value>): void {
    const { byWord, anyWord, anyWords, values, longer } = node;
    const { words, found, steps } = match;
    const end = words.length;
    steps.take(NODE_STEPS);
    if (longer && node.tried !== this.visits) {
      node.tried = this.visits;
      for (const [value, pattern] of longer) if (matches(pattern, words, steps)) found.push(value);
    }
    if (at < end) {
      const same = byWord?.get(words[at]!);
      if (same) this.walk(same, at + 1, match);
      if (anyWord) this.walk(anyWord, at + 1, match);
    } else if (values) {
      steps.take(values.size * VALUE_STEPS);
      for (const value of values) found.push(value);
    }
    if (!anyWords) return;
    const tried = anyWords.visit === this.visits ? anyWords.earliest : end + 1;
    anyWords.visit = this.visits;
    anyWords.earliest = Math.min(at, tried);
    for (let from = anyWords.isLeaf ? end : at; from < tried; from++)
      this.walk(anyWords, from, match);
  }
}

/** A mismatch goes back only to the latest `#`, since that can take whatever an earlier one could. */
function matches(pattern: string, words: readonly string[], steps: Steps): boolean {
  const last = pattern.slice(pattern.lastIndexOf('.') + 1);
  let count = NODE_STEPS + (pattern.length >> 4);
  let [at, word, retryAt, retryWord] = [0, 0, -1, 0];
  let possible = last === '*' || last === '#' || last === words.at(-1);
  for (; possible && (at <= pattern.length || word < words.length); count++) {
    const wild = at + 1 === pattern.length || pattern[at + 1] === '.' ? pattern[at] : '';
    const text = words[word];
    if (wild === '#') {
      retryAt = at += 2;
      retryWord = word;
    } else if (text !== undefined && (wild === '*' || hasWord(pattern, at, text))) {
      at += 1 + (wild === '*' ? 1 : text.length);
      word++;
    } else {
      possible = retryAt >= 0 && retryWord < words.length;
      at = retryAt;
      word = ++retryWord;
    }
  }
  steps.take(count);
  return possible;
}

function hasWord(pattern: string, at: number, word: string): boolean {
  const end = at + word.length;
  return (end === pattern.length || pattern[end] === '.') && pattern.startsWith(word, at);
}

function wordsOf(text: string, limit?: number): string[] {
  return text === '' ? [] : text.split('.', limit);
}
