import { Cluster, type Conditions } from './cluster.js';
import { BUSY, IDLE, Workload } from './workload.js';

/** A healthy cluster with both subscriptions. `a` leads. */
export async function setUp(seed = 1, conditions: Conditions = {}) {
  const cluster = new Cluster(seed, conditions);
  const workload = new Workload(cluster);
  await workload.drain();
  await cluster.untilHealthy();
  const a = cluster.leader!;
  const [b, c] = cluster.nodes.filter((node) => node !== a);
  const finish = <T>(promise: Promise<T>) => cluster.scheduler.finish(promise);
  /** Messages that come and go, with one now and then that stays. */
  const churn = async (rounds: number, node = a) => {
    for (let round = 0; round < rounds; round++) {
      if (round % 5 === 0) await finish(workload.publish(node, IDLE));
      await finish(workload.publish(node, BUSY, workload.newMessages(8)));
      await finish(workload.settle(node, BUSY, await finish(workload.take(node, BUSY, 100))));
      await cluster.run(30);
    }
  };
  return { cluster, workload, a, b, c, finish, churn };
}
