import { expect, test } from 'vitest';
import { Binding, Subscription, Topic } from '#gen/api';
import { CreateSubscription } from '#gen/state';
import { completeBinding, completeSubscription, completeTopic } from '../../src/broker/settings.js';
import { ANY_STATE } from '../../src/state/backlog/slot.js';
import { message, ref, TestMachine, writeCommand } from './harness.js';

async function start(topic, subscription) {
  const machine = await TestMachine.start();
  machine.run('createTopic', completeTopic(new Topic({ ...ref('t'), ...topic })));
  const settings = completeSubscription(new Subscription({ ...ref('s'), ...subscription }));
  machine.run('createSubscription', new CreateSubscription({ subscription: settings }));
  const command = writeCommand([{ to: 'topic', destination: ref('t'), messages: [message('x')] }]);
  return {
    machine,
    publish: () => machine.append([{ command, session: 1 }]),
    slots: () => machine.state.catalog.subscription(ref('s')).backlog.find(ANY_STATE, 0, 100),
  };
}

const binding = (more = {}) =>
  completeBinding(new Binding({ topic: 't', subscription: 's', name: 'b', ...more }));

test.each([
  [{ retentionMs: 5000 }, { retentionMs: 1000, retainWithTopics: true }, 5000],
  [{ retentionMs: 500 }, { retentionMs: 1000, retainWithTopics: true }, 1000],
  [{}, { retentionMs: 1000, retainWithTopics: true }, 1000],
  [{ retentionMs: 5000 }, { retentionMs: 1000 }, 1000],
])('topic %o and subscription %o keep a message for %i ms', async (topic, subscription, ms) => {
  const { machine, publish, slots } = await start(topic, subscription);
  machine.run('bind', binding());
  publish();
  machine.tick(ms - 1);
  expect(slots()).toHaveLength(1);
  machine.tick(1);
  expect(slots()).toHaveLength(0);
});

test.each(['unbind', 'updateTopic'])('what only the topic kept goes at %s', async (command) => {
  const { machine, publish, slots } = await start(
    { retentionMs: 5000 },
    { retentionMs: 1000, retainWithTopics: true },
  );
  machine.run('bind', binding());
  publish();
  machine.tick(2000);
  const shorter = new Topic({ ...machine.state.catalog.topic(ref('t')).settings, retentionMs: 1 });
  machine.run(command, command === 'unbind' ? binding() : shorter);
  expect(slots()).toHaveLength(0);
});

test('a message keeps the mark that its binding had, through a restart', async () => {
  const { machine, publish, slots } = await start({}, {});
  for (const mark of ['one', '', 'two']) {
    machine.run('bind', binding({ mark }));
    machine.checkpoint();
    await machine.restart();
    publish();
  }
  machine.run('bind', binding({ name: 'a', mark: 'three' }));
  publish();
  machine.run('unbind', binding());
  publish();
  machine.checkpoint();
  await machine.restart();
  expect(slots().map(({ note }) => note?.mark)).toEqual(['one', undefined, 'two', 'two', 'three']);
});
