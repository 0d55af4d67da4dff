import type { Group } from '../case.js';
import { amqp10 } from './amqp10.js';
import { doors } from './doors.js';
import { features } from './features.js';
import { healing } from './healing.js';
import { memory } from './memory.js';
import { neighbour } from './neighbour.js';
import { loads, peers } from './peers.js';
import { endurance, recovery } from './recovery.js';
import { scaling } from './scaling.js';
import { streams } from './streams.js';
import { shards } from './shards.js';
import { operations, wide } from './wide.js';

export const GROUPS: readonly Group[] = [
  peers,
  loads,
  features,
  doors,
  amqp10,
  streams,
  wide,
  operations,
  scaling,
  shards,
  memory,
  recovery,
  healing,
  neighbour,
  endurance,
];
