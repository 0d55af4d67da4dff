// The migration of the settings that release 0.1's doors kept in their extras.
import type { DoorMigration } from '../../model/feature-level.js';
import { PUBSUB_MIGRATION } from './pubsub.js';
import { RABBIT_MIGRATION } from './rabbit.js';
import { SQS_MIGRATION } from './sqs.js';

export const DOOR_MIGRATIONS: readonly DoorMigration[] = [
  PUBSUB_MIGRATION,
  RABBIT_MIGRATION,
  SQS_MIGRATION,
];
