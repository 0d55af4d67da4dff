export type { Ports, Readiness } from '../src/net/ports.js';
export { createCluster, startCluster } from './local-cluster.js';
export type { ClusterOptions, LocalCluster, NodeOptions } from './local-cluster.js';
export { COMMAND_PATH } from './local-node.js';
export type { Exit, LaunchOptions, LocalNode, NodeSettings } from './local-node.js';
export type { ClusterSecrets } from './secrets.js';
