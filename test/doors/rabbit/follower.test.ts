import { beforeAll } from 'vitest';
import { useCluster } from '../../support/index.js';
import { acrossDoorsScenarios } from './scenarios/across-doors.js';
import { differenceScenarios } from './scenarios/differences.js';
import { scenarios } from './scenarios/index.js';
import { limitScenarios } from './scenarios/limits.js';
import { refusalScenarios } from './scenarios/refusals.js';
import { settingScenarios } from './scenarios/settings.js';
import { targetOf } from './support/target.js';

const cluster = await useCluster();
let node = cluster.nodes[0]!;
beforeAll(async () => {
  node = await cluster.follower();
});
const target = () => targetOf(node);

scenarios(target);
differenceScenarios(target);
limitScenarios(target);
acrossDoorsScenarios(target, () => node.address);
settingScenarios(target, () => node.address);
refusalScenarios(target, () => node);
