import { type AST, RegExpParser } from '@eslint-community/regexpp';
import { invalid } from './checks.js';
import { messageOf } from './errors.js';

const PATTERN_CHARS_MAX = 1000;
const STATES_MAX = 2000;
/** Other dialects give a meaning to these, where JavaScript would read plain letters. */
const FOREIGN_SYNTAX = /^\\[a-zA-Z]$|\[:\w+:\]/;
const OWN_ESCAPES = /^\\[bdDfnrsStvwW]$/;

interface Scan {
  readonly text: string;
  steps: number;
  /** Where each lookaround holds. */
  readonly found: Map<Automaton, boolean[]>;
}

/** It takes a character, or else leads on at once if its condition holds. One that leads nowhere accepts. */
interface State {
  readonly takes?: (character: string) => boolean;
  readonly holds?: (scan: Scan, at: number) => boolean;
  readonly next: State[];
}

interface Automaton {
  readonly start: State;
  readonly isBackward: boolean;
}

/** Refuses a regular expression that does not parse, or that means something else in other dialects. */
export function parsePattern(source: string): AST.Pattern {
  if (source.length > PATTERN_CHARS_MAX)
    throw invalid('pattern', `it is longer than ${PATTERN_CHARS_MAX} characters`);
  const foreign = source
    .match(/\\[xu]\p{AHex}|\\.|\[:\w+:\]/gsu)
    ?.find((part) => FOREIGN_SYNTAX.test(part) && !OWN_ESCAPES.test(part) && part !== '\\B');
  if (foreign) throw invalid('pattern', `${foreign} is not supported`);
  try {
    return new RegExpParser({ ecmaVersion: 2018 }).parsePattern(source);
  } catch (error) {
    throw invalid('pattern', messageOf(error));
  }
}

/** A regular expression that takes time linear in the name, and counts its steps alike on every node. */
export class NamePattern {
  /** The most steps that one character can take. */
  size = 0;
  private readonly automaton: Automaton;
  /** How every name that matches begins. Most of a namespace's patterns fail on this alone. */
  private readonly prefix: string;

  constructor(
    readonly source: string,
    private readonly flags: '' | 'i' = '',
  ) {
    const { alternatives } = parsePattern(source);
    this.automaton = this.compile(alternatives, false);
    this.prefix = flags === '' && alternatives.length === 1 ? prefixOf(alternatives[0]!) : '';
  }

  test(text: string, meter = { steps: 0 }): boolean {
    if (!text.startsWith(this.prefix)) {
      meter.steps++;
      return false;
    }
    const scan = { text, steps: 0, found: new Map() };
    const matches = endsOf(this.automaton, scan).includes(true);
    meter.steps += scan.steps;
    return matches;
  }

  private compile(alternatives: AST.Alternative[], isBackward: boolean): Automaton {
    return { start: this.either(alternatives, this.add({ next: [] }), isBackward), isBackward };
  }

  private either(alternatives: AST.Alternative[], end: State, isBackward: boolean): State {
    const next = alternatives.map(({ elements }) =>
      (isBackward ? elements : elements.toReversed()).reduce(
        (rest, element) => this.element(element, rest, isBackward),
        end,
      ),
    );
    return this.add({ next });
  }

  private element(node: AST.Element, end: State, isBackward: boolean): State {
    const next = [end];
    switch (node.type) {
      case 'Group':
      case 'CapturingGroup':
        return this.either(node.alternatives, end, isBackward);
      case 'Quantifier':
        return this.repeat(node, end, isBackward);
      case 'Assertion':
        return this.add({ holds: this.conditionOf(node), next });
      case 'Backreference':
        throw invalid('pattern', 'a back-reference is not supported');
      case 'Character': {
        const own = String.fromCharCode(node.value);
        const forms = this.flags ? [own.toLowerCase(), own.toUpperCase()] : [own];
        return this.add({ takes: (character) => forms.includes(character), next });
      }
      default: {
        const set = new RegExp(node.raw, this.flags);
        return this.add({ takes: (character) => set.test(character), next });
      }
    }
  }

  private repeat({ element, min, max }: AST.Quantifier, end: State, isBackward: boolean): State {
    let rest = end;
    if (max === Infinity) {
      rest = this.add({ next: [end] });
      rest.next.push(this.element(element, rest, isBackward));
    } else {
      for (let count = min; count < max; count++)
        rest = this.add({ next: [end, this.element(element, rest, isBackward)] });
    }
    for (let count = 0; count < min; count++) rest = this.element(element, rest, isBackward);
    return rest;
  }

  private conditionOf(node: AST.Assertion): State['holds'] {
    if (node.kind === 'word') {
      const isWord = (character = ''): boolean => /\w/.test(character);
      return ({ text }, at) => (isWord(text[at - 1]) !== isWord(text[at])) !== node.negate;
    }
    if (node.kind !== 'lookahead' && node.kind !== 'lookbehind')
      return ({ text }, at) => at === (node.kind === 'start' ? 0 : text.length);
    // Read from its end, what lies ahead is found for every position in one pass.
    const automaton = this.compile(node.alternatives, node.kind === 'lookahead');
    return (scan, at) => {
      if (!scan.found.has(automaton)) scan.found.set(automaton, endsOf(automaton, scan));
      return scan.found.get(automaton)![at] !== node.negate;
    };
  }

  private add(state: State): State {
    if (++this.size > STATES_MAX) throw invalid('pattern', 'it repeats too much');
    return state;
  }
}

function prefixOf({ elements: [first, ...rest] }: AST.Alternative): string {
  if (first?.type !== 'Assertion' || first.kind !== 'start') return '';
  let prefix = '';
  for (const element of rest) {
    if (element.type !== 'Character') break;
    prefix += String.fromCharCode(element.value);
  }
  return prefix;
}

/** For each position, whether a match that began anywhere ends there. */
function endsOf({ start, isBackward }: Automaton, scan: Scan): boolean[] {
  const { text } = scan;
  const ends = Array.from({ length: text.length + 1 }, () => false);
  const seenAt = new Map<State, number>();
  let waiting: State[] = [];
  for (let step = 0; step <= text.length; step++) {
    const at = isBackward ? text.length - step : step;
    const character = text[isBackward ? at - 1 : at];
    const reached = waiting;
    waiting = [];
    for (let state: State | undefined = start; state; state = reached.pop()) {
      if (seenAt.get(state) === at) continue;
      seenAt.set(state, at);
      scan.steps++;
      if (state.next.length === 0) ends[at] = true;
      else if (!state.takes) reached.push(...(state.holds?.(scan, at) === false ? [] : state.next));
      else if (character !== undefined && state.takes(character)) waiting.push(state.next[0]!);
    }
  }
  return ends;
}
