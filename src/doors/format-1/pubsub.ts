import type { DoorMigration } from '../../model/feature-level.js';

export const PUBSUB_MIGRATION: DoorMigration = {};
