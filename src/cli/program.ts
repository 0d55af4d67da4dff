import type { Command } from 'commander';
import { addApplyCommands } from './commands/apply.js';
import { addBindingCommands } from './commands/binding.js';
import { addClusterCommands } from './commands/cluster.js';
import { addDisasterCommands } from './commands/disaster.js';
import { addNamespaceCommands } from './commands/namespace.js';
import { addPublishCommand } from './commands/publish.js';
import { addReceiveCommands } from './commands/receive.js';
import { addSecureCommand } from './commands/secure.js';
import { addSnapshotCommands } from './commands/snapshot.js';
import { addStreamCommands } from './commands/stream.js';
import { addSubscriptionCommands } from './commands/subscription.js';
import { addTopicCommands } from './commands/topic.js';
import { addUserCommands } from './commands/user.js';
import { addConnectionCommands } from './commands/connection.js';
import { addMessageCommands } from './commands/message.js';
import { addPolicyCommands } from './commands/policy.js';
import { createRootCommand } from './root-command.js';

export function createProgram(): Command {
  const program = createRootCommand();
  addClusterCommands(program);
  addTopicCommands(program);
  addSubscriptionCommands(program);
  addBindingCommands(program);
  addPublishCommand(program);
  addReceiveCommands(program);
  addStreamCommands(program);
  addMessageCommands(program);
  addPolicyCommands(program);
  addConnectionCommands(program);
  addSnapshotCommands(program);
  addNamespaceCommands(program);
  addUserCommands(program);
  addSecureCommand(program);
  addApplyCommands(program);
  addDisasterCommands(program);
  return program;
}
