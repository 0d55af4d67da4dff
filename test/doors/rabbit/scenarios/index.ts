import type { Target } from '../support/target.js';
import { consumingScenarios } from './consuming.js';
import { detailScenarios } from './details.js';
import { errorScenarios } from './errors.js';
import { keepingScenarios } from './keeping.js';
import { queueScenarios } from './queues.js';
import { routingScenarios } from './routing.js';
import { stompScenarios } from './stomp.js';
import { wireScenarios } from './wire.js';

/** What Wherry and RabbitMQ must both do. */
export function scenarios(target: () => Target, rabbitMajor = 4) {
  routingScenarios(target);
  queueScenarios(target, rabbitMajor);
  consumingScenarios(target);
  errorScenarios(target);
  wireScenarios(target);
  stompScenarios(target);
  keepingScenarios(target, rabbitMajor);
  detailScenarios(target, rabbitMajor);
}
