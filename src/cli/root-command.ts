import { Command } from 'commander';
import { VERSION } from '../server/version.js';
import { addServeCommand } from './commands/serve.js';
import { addConnectionOptions } from './global-options.js';

const FIRST_STEPS = `
First steps:
  wherry cluster up                   (and then, in another terminal)
  wherry topic create orders
  wherry subscription create billing --topic orders
  wherry publish orders hello
  wherry pull billing`;

/** With no command but `serve`. */
export function createRootCommand(): Command {
  const program = new Command('wherry')
    .description('A replicated message broker for gRPC, Kafka, AMQP, STOMP, Pub/Sub, SQS and SNS')
    .version(VERSION)
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('(add --help for usage)')
    .addHelpText('after', FIRST_STEPS);
  addConnectionOptions(program);
  addServeCommand(program);
  return program;
}
