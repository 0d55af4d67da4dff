import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../model/errors.js';
import { expected, type Parse } from '../input/values.js';

/** An option whose value is checked before the command runs. */
export function option(flags: string, help: string, parse: Parse<unknown>): Option {
  return new Option(flags, help).argParser((text) => asArgument(parse)(text));
}

/** An option that may be given many times. Its value is a list. */
export function repeated(flags: string, help: string, parse: Parse<unknown>): Option {
  return new Option(flags, `${help} (repeatable)`).argParser<unknown[] | undefined>(
    (text, earlier = []) => [...earlier, asArgument(parse)(text)],
  );
}

export function asArgument<Value>(parse: Parse<Value>): Parse<Value> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error).replace(/^./, (char) => char.toUpperCase()));
    }
  };
}

export function addListOptions(command: Command): Command {
  return command
    .option('--prefix <text>', 'only names that start with this')
    .option('--contains <text>', 'only names that hold this, in either case');
}

export function nameAndValue(text: string): [string, string] {
  const at = text.indexOf('=');
  if (at < 1) throw expected('name=value', text);
  return [text.slice(0, at), text.slice(at + 1)];
}

/** Only with a zone: a local time would mean different moments to different people. */
export function time(text: string): Date {
  const [, day] =
    /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/.exec(text) ?? [];
  // Date would take 30 February for a day in March.
  if (!day || Number.isNaN(Date.parse(text)) || !new Date(day).toISOString().startsWith(day)) {
    throw expected('a time with its zone, such as 2027-01-31T09:00:00Z', text);
  }
  return new Date(text);
}

export function timeOrBeginning(text: string): Date | 'beginning' {
  return text === 'beginning' ? text : time(text);
}
