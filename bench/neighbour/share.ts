// Attempts to take more than a share of a node's memory, disk, calls or descriptors.
import { randomBytes } from 'node:crypto';
import { connect as connectAmqp } from 'amqplib';
import { CROWD_ADDRESS, IdleCrowd } from '../../cluster/harness/idle-crowd.js';
import { inParallel, sleep } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { messageOf } from '../../src/model/errors.js';
import { KIB } from '../measures/sessions.js';
import type { Abuse } from './scene.js';
import { rejectAll } from './work.js';

const QUOTA_BYTES = 10e6;
const POLLS_PER_CONNECTION = 4000;
/** Polls begin in waves, so that the client's own work does not take both cores. */
const POLL_WAVE = 200;
const GUESSERS = 20;
const GUESS_PAUSE_MS = 50;

export const largeAttributes: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.setNamespace('neighbour', { maxBytes: QUOTA_BYTES });
  await client.createSubscription('hoard');
  const attributes = { padding: 'a'.repeat(500_000) };
  await scene.attemptEach(
    200,
    () => client.publish({ subscription: 'hoard' }, 'x', { attributes }),
    20,
  );
};

/** Half of the quota is multiplied by a hundred as dead letters, and then redriven. */
export const deadLettersPastQuota: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.setNamespace('neighbour', { maxBytes: QUOTA_BYTES });
  await scene.wideTopic(client, 'dead', 100);
  await client.createSubscription('work', { deadLetter: { topic: 'dead' } });
  await rejectAll(scene, client, scene.trial.scaled(QUOTA_BYTES / 2 / KIB), Buffer.alloc(KIB));
  await scene.attempt(client.redrive('work'));
  await scene.attemptEach(100, (index) => client.redrive(`dead-${index}`));
};

export const longBindings: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.createTopic('words', { kind: 'pattern' });
  await client.createSubscription('matched');
  await scene.attemptEach(4000, (index) =>
    client.bind({ topic: 'words', subscription: 'matched', key: `${index}${'.a'.repeat(500)}` }),
  );
};

export const longPolls: Abuse = async (scene) => {
  let client = await scene.connect();
  await client.createSubscription('empty');
  const polls: Promise<unknown>[] = [];
  while (polls.length < scene.trial.scaled(20_000) && scene.remainingMs > 0) {
    const poll = scene.attempt(client.pull('empty', { waitMs: Math.ceil(scene.remainingMs) }));
    // Its failure is reported below, with the rest.
    poll.catch(() => {});
    polls.push(poll);
    if (polls.length % POLL_WAVE === 0) await sleep(10);
    if (polls.length % POLLS_PER_CONNECTION === 0) client = await scene.connect();
  }
  await Promise.all(polls);
};

export const flood: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.createSubscription('hoard', { maxMessages: 10_000, overflow: 'drop-oldest' });
  const body = randomBytes(16 * KIB);
  await scene.repeat(scene.trial.scaled(4000), () =>
    client.publish({ subscription: 'hoard' }, body),
  );
};

/** The user's first login on each node comes while its password is being guessed there. */
export const wrongPasswords: Abuse = async (scene) => {
  const { local, members } = scene.trial.cluster;
  const admin = await connect(local.addresses, local.clientOptions);
  const { secret } = await admin.users.addCredential('tenant', { kind: 'password' });
  const logIn = async (
    { host, ports }: LocalNode,
    password: string,
    localAddress: string,
  ): Promise<void> => {
    const socketOptions = { ca: local.secrets!.ca, servername: 'localhost', localAddress };
    const connection = await connectAmqp(
      {
        protocol: 'amqps',
        hostname: host,
        port: ports.amqp,
        username: 'tenant',
        password,
        vhost: 'tenant',
      },
      socketOptions,
    );
    await connection.close();
  };
  const guessing = inParallel(GUESSERS, GUESSERS, async (index) => {
    while (scene.remainingMs > 0) {
      await logIn(
        members[index % members.length]!,
        randomBytes(12).toString('hex'),
        CROWD_ADDRESS,
      ).then(
        () => scene.errors.push('a wrong password was accepted'),
        () => scene.turnedAway++,
      );
      await sleep(GUESS_PAUSE_MS);
    }
  });
  await sleep(scene.remainingMs / 2);
  for (const node of members) {
    await logIn(node, secret, node.host).catch((error: unknown) =>
      scene.errors.push(`a login: ${messageOf(error)}`),
    );
  }
  await guessing;
};

export const idleConnections: Abuse = async (scene) => {
  const crowds = scene.trial.cluster.members.map(({ ports }) => new IdleCrowd(ports.amqp, 300));
  await sleep(scene.remainingMs);
  for (const crowd of crowds) {
    crowd.disperse();
    scene.served += Math.max(0, crowd.opened - crowd.ended);
    scene.turnedAway += crowd.ended;
  }
};

export const settingsOnFullDisks: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.createSubscription('hoard');
  const body = randomBytes(256 * KIB);
  await inParallel(4, 4, async () => {
    while (await scene.attempt(client.publish({ subscription: 'hoard' }, body)));
  });
  await scene.attemptEach(
    1000,
    (index) =>
      client.createTopic(`large-${index}`, {
        extras: { padding: randomBytes(200 * KIB).toString('base64') },
      }),
    4,
  );
};
