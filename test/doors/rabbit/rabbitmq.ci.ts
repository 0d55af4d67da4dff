import { scenarios } from './scenarios/index.js';
import { useRabbitMq } from './support/rabbitmq.js';

const rabbit = await useRabbitMq();

scenarios(() => rabbit, rabbit.major);
