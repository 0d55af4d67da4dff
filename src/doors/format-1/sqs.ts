import type { DoorMigration } from '../../model/feature-level.js';

export const SQS_MIGRATION: DoorMigration = {};
