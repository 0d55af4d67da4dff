import type { DoorMigration } from '../../model/feature-level.js';

export const RABBIT_MIGRATION: DoorMigration = {};
