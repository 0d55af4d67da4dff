export { AccessGateway } from './gateway.js';
export { digestOf } from './secrets.js';
export { FairShare, type Path } from './fair-share.js';
