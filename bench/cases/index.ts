import type { Group } from '../case.js';
import { amqp10 } from './amqp10.js';
import { doors } from './doors.js';
import { endurance } from './endurance.js';
import { features } from './features.js';
import { healing } from './healing.js';
import { interfaces } from './interfaces.js';
import { backlogs, memory } from './memory.js';
import { neighbour } from './neighbour.js';
import { loads, peers } from './peers.js';
import { scaling } from './scaling.js';
import { shardDisks, shards } from './shards.js';
import { streams } from './streams.js';
import { operations, wide } from './wide.js';

/** In the order of a run: what matters most comes first, and the long runs last. */
export const GROUPS: readonly Group[] = [
  peers,
  loads,
  doors,
  operations,
  backlogs,
  wide,
  interfaces,
  features,
  amqp10,
  streams,
  shards,
  scaling,
  neighbour,
  healing,
  memory,
  shardDisks,
  endurance,
];
