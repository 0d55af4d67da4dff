import { messageOf } from '../model/errors.js';
import { isClosedPipe, note } from './output.js';
import { createRootCommand } from './root-command.js';

// Each write is told of its own failure.
process.stdout.on('error', () => {});
process.stderr.on('error', () => {});

try {
  // A node would keep the other commands, and the SDK with them, in memory for good.
  const program =
    process.argv[2] === 'serve'
      ? createRootCommand()
      : (await import('./program.js')).createProgram();
  await program.parseAsync();
} catch (error) {
  if (!isClosedPipe(error)) {
    note(`wherry: ${messageOf(error)}`);
    process.exitCode ??= 1;
  }
}
// Standard input may still be open.
process.stderr.write('', () => process.exit());
