export { AccessGateway } from './gateway.js';
export { digestOf } from './secrets.js';
