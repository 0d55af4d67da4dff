// Loaded into a node before its own code: apply fails on any command that holds the word.
const { QueueMachine } = await import(
  new URL('../../dist/src/state/queue-machine.js', import.meta.url).href
);

const { apply } = QueueMachine.prototype;
QueueMachine.prototype.apply = function (command, ...rest) {
  if (command.includes('poison')) throw new TypeError('a planted bug');
  return apply.call(this, command, ...rest);
};
