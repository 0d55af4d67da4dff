// Requests are drawn from the protos themselves, so a new call or field is fuzzed with no change here.
import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { METHODS, useSecured, WAIT } from '../access/support.js';

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const REQUESTS = Number(process.env.FUZZ_REQUESTS ?? 3000);
const secured = await useSecured({ nodes: 3, settings: { doors: 'grpc', checkpointMs: 200 } });
const { cluster } = secured;

const root = new protobuf.Root();
root.resolvePath = (_origin, target) => `proto/${target}`;
root.loadSync(readdirSync('proto/wherry/v1').map((file) => `wherry/v1/${file}`)).resolveAll();

const mostly = <Usual, Odd>(usual: fc.Arbitrary<Usual>, odd: fc.Arbitrary<Odd>, weight = 12) =>
  fc.oneof({ arbitrary: usual, weight }, { arbitrary: odd, weight: 1 });
const ODD_TEXT = [
  '',
  '__proto__',
  'constructor',
  '*',
  '#',
  'a.*.#',
  '#.#.#',
  '-1e999',
  'NaN',
  '10.0.0.0/8',
  '::/999',
  '[1,{}]',
  '{"a":',
  '\0',
  'é👩‍👧',
  'a/b',
  'x'.repeat(1500),
  '*a'.repeat(200),
];
const ODD_NUMBERS = [255, 256, 65_536, 2 ** 31 - 1, 2 ** 32 - 1, 2 ** 40, 2 ** 53 - 1, 2 ** 63, -1];
const name = mostly(fc.constantFrom('a', 'b', 'c', 'd'), fc.constantFrom(...ODD_TEXT), 30);
const text = mostly(fc.constantFrom('a', 'b', '1', 'a.b'), fc.constantFrom(...ODD_TEXT), 2);
const number = mostly(fc.nat(4), fc.constantFrom(...ODD_NUMBERS), 8);
const NAMES = /^(name|topic|subscription|snapshot|target(Topic|Subscription)|alternateTopic)$/;
const MAIN =
  /^(name|topic|subscription|snapshot|binding|messages|action|operator|attribute|start|batches|publish|user)$/;

function valueOf(field: protobuf.Field, depth: number): fc.Arbitrary<unknown> {
  const { type, resolvedType } = field;
  if (resolvedType instanceof protobuf.Type) return messageOf(resolvedType, depth + 1);
  if (resolvedType) return mostly(fc.constantFrom(...Object.values(resolvedType.values)), number);
  // No request may leave this machine.
  if (field.name === 'url') return fc.constantFrom('', 'not a url', 'ftp://127.0.0.1/');
  if (field.name === 'waitMs') return fc.nat(5);
  if (field.name === 'fields')
    return fc.constantFrom(
      'paused',
      'retry',
      'dead_letter',
      'max_messages',
      'retention_ms',
      'alternate_topic',
      '__proto__',
    );
  if (type === 'string')
    return /namespace$/i.test(field.name)
      ? mostly(fc.constant(''), name)
      : NAMES.test(field.name)
        ? name
        : text;
  if (type === 'bytes')
    return text.map((each) => Buffer.from(each === 'a' ? '{"a":{"b":[1,"a",null]}}' : each));
  if (type === 'double') return mostly(number, fc.constantFrom(NaN, Infinity, 1e-300, 0.5), 2);
  return type === 'bool' ? fc.boolean() : number;
}

function messageOf(type: protobuf.Type, depth = 0): fc.Arbitrary<object> {
  const fields = type.fieldsArray.filter(
    ({ resolvedType }) => depth < 5 || !(resolvedType instanceof protobuf.Type),
  );
  const entries = fields.map((field) => {
    let value = valueOf(field, depth);
    if (field.map) value = fc.dictionary(text, value, { maxKeys: 3 });
    else if (field.repeated) value = fc.array(value, { minLength: 1, maxLength: 3 });
    const absent = fc.constant(undefined);
    const isRival = field.name === 'subscription' && type.name === 'PublishRequest';
    return [
      field.name,
      MAIN.test(field.name) && !isRival ? mostly(value, absent) : mostly(absent, value, 4),
    ];
  });
  return fc.record(Object.fromEntries(entries));
}

function requestsOf(
  method: string,
  change: fc.Arbitrary<(request: object) => object> = fc.constant((request) => request),
) {
  const type = root.lookupType(`${method}Request`);
  const encoded = fc
    .tuple(messageOf(type), change)
    .map(([request, changed]) => Buffer.from(type.encode(changed(request)).finish()));
  const damaged = fc
    .tuple(encoded, fc.nat(), fc.nat(255))
    .map(([bytes, at, byte]) =>
      bytes.fill(
        byte,
        at % (bytes.length || 1),
        Math.min(bytes.length, (at % (bytes.length || 1)) + 1),
      ),
    );
  return mostly(encoded, damaged).map((bytes) => ({ method, bytes }));
}

/** Ranges of small numbers do name real leases, as ids and positions start near zero. */
const range = fc.record({
  subscriptionId: fc.nat(40),
  lease: fc.nat(6),
  firstPosition: fc.nat(8),
  count: fc.nat(8),
});
const filter = messageOf(root.lookupType('Predicate'), 2);
const MEMBERSHIP = ['AddMember', 'RemoveMember', 'TransferLeader', 'Backup'];
const requests = fc.oneof(
  ...Object.keys(METHODS)
    .filter((method) => !MEMBERSHIP.includes(method))
    .map((method) => ({
      arbitrary: requestsOf(method),
      weight: /^(Create|Publish|Pull)/.test(method) ? 5 : 1,
    })),
  {
    arbitrary: requestsOf(
      'Bind',
      fc.tuple(name, name, filter).map(([topic, subscription, predicate]) => () => ({
        binding: { topic, subscription, filter: predicate },
      })),
    ),
    weight: 10,
  },
  {
    arbitrary: requestsOf(
      'Settle',
      fc
        .array(range, { minLength: 30, maxLength: 30 })
        .map((ranges) => (request) => ({ ...request, ranges })),
    ),
    weight: 5,
  },
);

/** Another request may move or delete a queue just as its consumer starts. */
async function outcomeOf({ method, bytes }) {
  for (let tries = 1; ; tries++) {
    const outcome = await secured.call(method, bytes, cluster.secrets!.adminToken);
    if (!/was ended as it started/.test(outcome.message) || tries === 3) return outcome;
  }
}

test(
  `no request faults a node or parts the replicas (seed ${SEED})`,
  { timeout: 60_000 + 30 * REQUESTS },
  async () => {
    const waiting = fc.sample(requests, { seed: SEED, numRuns: REQUESTS, unbiased: true });
    const succeeded = new Set<string>();
    const faults: string[] = [];
    const work = async () => {
      for (let next = waiting.pop(); next && faults.length < 5; next = waiting.pop()) {
        const { code, message } = await outcomeOf(next);
        if (code === 'OK') succeeded.add(next.method);
        // A batch that spans shards is stored in part if one of them finds its own part invalid.
        const isExpected = /publisher|Only some of the messages/i.test(message);
        if (/INTERNAL|UNKNOWN|UNAVAILABLE|status/.test(code) && !isExpected)
          faults.push(
            `${next.method} ${next.bytes.toString('base64').slice(0, 400)}: ${code} ${message}`,
          );
      }
    };
    await Promise.all(Array.from({ length: 16 }, work));
    expect(faults).toEqual([]);
    expect([...succeeded]).toEqual(
      expect.arrayContaining([
        'Publish',
        'Pull',
        'Settle',
        'Bind',
        'Seek',
        'CreateSnapshot',
        'UpdateSubscription',
      ]),
    );

    // A restart loads all that was stored, and checks it against its digest.
    await (await cluster.follower()).stop();
    await cluster.start();
    const digests = async () =>
      new Set(
        await Promise.all(
          cluster.nodes.map(async (node) => (await node.readiness())?.checkpoint?.digest),
        ),
      );
    await expect.poll(async () => (await digests()).size, WAIT).toBe(1);
    for (const node of cluster.nodes)
      expect(node.log().match(/.*"level":"(error|fatal)".*/g)).toBeNull();
  },
);
