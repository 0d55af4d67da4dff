import { randomBytes } from 'node:crypto';
import { Secret } from '#gen/access';
import { Credential, CredentialKind, Permission, ResourceKind, Right, User } from '#gen/api';
import type { QueueBroker } from '../model/broker.js';
import { checkAtMost, checkEnum, checkLimits, checkText, invalid } from '../model/checks.js';
import { WherryError } from '../model/errors.js';
import { needsUpgrade } from '../model/feature-level.js';
import { LIMITS } from '../model/limits.js';
import { checkName, checkNamespace, DEFAULT_NAMESPACE } from '../model/names.js';
import {
  HASH_ALGORITHMS,
  HASH_SALT_BYTES,
  isToken,
  type NewCredential,
  type StoredUsers,
  TOKEN_CHARS_MIN,
} from '../model/users.js';
import { Account, ADMIN_NAME, PARTED_RIGHTS, userDocument } from './account.js';
import type { Directory } from './directory.js';
import { sealForScram } from './scram.js';
import { digestOf, hashIn, randomSecret, sealHash, type Secrets } from './secrets.js';
import { checkVouched, isVouched } from './vouched.js';
import { NamePattern } from '../model/name-pattern.js';

const SECRETS_PER_KIND = 2;
const CLAIMS_PER_KIND = 100;

const PATTERN_STATES_MAX = 1000;

const SCRAM_KINDS = [CredentialKind.CREDENTIAL_KIND_TOKEN, CredentialKind.CREDENTIAL_KIND_PASSWORD];

/** Changes users in the replicated state. It checks no rights. */
export class Users implements StoredUsers {
  constructor(
    private readonly broker: QueueBroker,
    private readonly directory: Directory,
    private readonly secrets: Secrets,
    private readonly catchUp: () => Promise<void>,
  ) {}

  set(given: User): Promise<User> {
    return this.update(given.name, () => given);
  }

  async update(name: string, change: (current: User | undefined) => User): Promise<User> {
    checkName('user', name);
    const saved = await this.replace(name, (current) => {
      const given = change(current?.user);
      const user =
        this.broker.featureLevel < 2 ? forLevel1(completeUser(given)) : completeUser(given);
      if (!current && this.directory.accounts.size >= LIMITS.users) {
        throw new WherryError(
          'REFUSED',
          `The cluster has reached its limit of ${LIMITS.users} users.`,
        );
      }
      return new Account(
        new User({
          ...user,
          credentials: current?.user.credentials ?? [],
          limits: user.limits ?? current?.user.limits,
        }),
        current?.secrets,
      );
    });
    return Account.decode(saved!).user;
  }

  async list(): Promise<User[]> {
    await this.catchUp();
    return [...this.directory.accounts.values()]
      .map(({ user }) => user)
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async passwordHashes(): Promise<Map<string, NewCredential>> {
    await this.catchUp();
    const hashes = new Map<string, NewCredential>();
    for (const { user, secrets } of this.directory.accounts.values()) {
      for (const { kind, id } of user.credentials) {
        const { algorithm: hashAlgorithm } = secrets[id]!;
        if (hashAlgorithm)
          hashes.set(user.name, { kind, id, hashAlgorithm, secret: hashIn(secrets[id]!) });
      }
    }
    return hashes;
  }

  async delete(name: string): Promise<void> {
    await this.change(name, () => undefined);
  }

  async addCredential(
    name: string,
    given: NewCredential,
  ): Promise<{ credential: Credential; secret: string }> {
    const { kind, secret, id } = completeCredential(given);
    const { hashAlgorithm } = given;
    if (hashAlgorithm && this.broker.featureLevel < 2)
      throw needsUpgrade('hashAlgorithm', 'Hashes of passwords');
    if (isVouched(kind) && this.broker.featureLevel < 2)
      throw needsUpgrade('kind', 'Credentials of that kind');
    for (;;) {
      await this.catchUp();
      const { accounts, tokens } = this.directory;
      const seen = accounts.get(name);
      const isTaken =
        this.directory.byId(kind)?.has(id) ||
        Object.hasOwn(seen?.secrets ?? {}, id) ||
        (kind === CredentialKind.CREDENTIAL_KIND_TOKEN && tokens.has(digestOf(secret)));
      const held = await this.heldBy(seen, { kind, secret, id: given.id, hashAlgorithm });
      const takesScram = !hashAlgorithm && SCRAM_KINDS.includes(kind);
      if (held && takesScram && !seen!.secrets[held.id]!.scram)
        await this.addScram(seen!, held.id, secret);
      if (held) return { credential: held, secret };
      if (isTaken) {
        const message = 'That token or id is in use. Choose another.';
        throw new WherryError('CONFLICT', message, { resource: 'credential' });
      }
      let sealed = hashAlgorithm ? sealHash(hashAlgorithm, secret) : new Secret();
      if (!hashAlgorithm && !isVouched(kind)) sealed = await this.secrets.seal(kind, secret);
      if (takesScram) sealed.scram = await sealForScram(secret, seen);
      const credential = new Credential({ id, kind, createTime: Date.now() });
      let added = false;
      await this.change(name, (current) => {
        // Nodes that apply one file at once all add the same secret, so a newcomer is compared too.
        added = Object.keys(current.secrets).every(
          (each) => seen && Object.hasOwn(seen.secrets, each),
        );
        return added ? withCredential(current, credential, sealed) : current;
      });
      if (added) return { credential, secret };
    }
  }

  async findCredential(name: string, given: NewCredential): Promise<Credential | undefined> {
    const { kind, secret } = completeCredential(given);
    await this.catchUp();
    return this.heldBy(this.directory.accounts.get(name), {
      kind,
      secret,
      id: given.id,
      hashAlgorithm: given.hashAlgorithm,
    });
  }

  async removeCredential(name: string, id: string): Promise<void> {
    await this.change(name, ({ user, secrets }) => {
      // The id is not repeated, in case a secret was passed by mistake.
      if (!Object.hasOwn(secrets, id))
        throw new WherryError('NOT_FOUND', `User "${name}" has no credential with that id.`, {
          resource: 'credential',
        });
      const { [id]: _removed, ...kept } = secrets;
      return new Account(
        new User({ ...user, credentials: user.credentials.filter((held) => held.id !== id) }),
        kept,
      );
    });
  }

  /** For a secret that was stored without what SCRAM needs. */
  private async addScram(seen: Account, id: string, secret: string): Promise<void> {
    const scram = await sealForScram(secret, seen);
    await this.change(seen.user.name, (current) => {
      const { user, secrets } = current;
      const held = secrets[id];
      return held
        ? new Account(user, { ...secrets, [id]: new Secret({ ...held, scram }) })
        : current;
    });
  }

  private async heldBy(
    account: Account | undefined,
    { kind, secret, id, hashAlgorithm }: NewCredential,
  ): Promise<Credential | undefined> {
    if (hashAlgorithm) {
      return account?.user.credentials.find((held) => {
        const sealed = account.secrets[held.id]!;
        return sealed.algorithm === hashAlgorithm && hashIn(sealed) === secret;
      });
    }
    for (const held of account?.user.credentials ?? []) {
      const mayBeSame = held.kind === kind && (id === '' || id === held.id);
      if (mayBeSame && isVouched(kind)) return held;
      if (mayBeSame && (await this.secrets.matches(kind, account!.secrets[held.id]!, secret)))
        return held;
    }
    return undefined;
  }

  private async change(
    name: string,
    change: (current: Account) => Account | undefined,
  ): Promise<void> {
    checkName('user', name);
    await this.replace(name, (current) => {
      if (!current)
        throw new WherryError('NOT_FOUND', `There is no user "${name}".`, { resource: 'user' });
      return change(current);
    });
  }

  /** Apply then fails the commands of those who lose rights, whichever node still takes them. */
  private replace(
    name: string,
    change: (current: Account | undefined) => Account | undefined,
  ): Promise<Uint8Array | undefined> {
    let revoked: string[] = [];
    const replace = (bytes: Uint8Array | undefined): Uint8Array | undefined => {
      const current = bytes && Account.decode(bytes);
      const next = change(current);
      revoked = current?.lostTo(next) ?? [];
      return next?.encode();
    };
    return this.broker.changeDocument(userDocument(name), replace, { revokes: () => revoked });
  }
}

function withCredential(
  { user, secrets }: Account,
  credential: Credential,
  sealed: Secret,
): Account {
  const most = isVouched(credential.kind) ? CLAIMS_PER_KIND : SECRETS_PER_KIND;
  if (user.credentials.filter(({ kind }) => kind === credential.kind).length >= most) {
    const message = `User "${user.name}" has ${most} credentials of that kind. Remove one first.`;
    throw new WherryError('PRECONDITION', message, { resource: 'credential' });
  }
  return new Account(new User({ ...user, credentials: [...user.credentials, credential] }), {
    ...secrets,
    [credential.id]: sealed,
  });
}

function completeUser({ name, homeNamespace, permissions, limits, extras }: User): User {
  checkName('user', name);
  if (name === ADMIN_NAME)
    throw invalid('name', `"${ADMIN_NAME}" is the user of the admin token; choose another name`);
  checkNamespace(homeNamespace || DEFAULT_NAMESPACE);
  checkAtMost(
    'permissions',
    'The user',
    permissions.length,
    LIMITS.permissionsPerUser,
    'permissions',
  );
  if (limits) checkLimits(limits);
  for (const permission of permissions) {
    checkNamespace(permission.namespace);
    checkNames(permission);
    if (permission.rights.length === 0 || permission.rights.includes(Right.RIGHT_UNSPECIFIED))
      throw invalid('rights', 'a permission needs at least one');
    for (const right of permission.rights) checkEnum('rights', right, Right);
  }
  return new User({
    name,
    homeNamespace: homeNamespace || DEFAULT_NAMESPACE,
    permissions: permissions.map(
      (each) => new Permission({ ...each, rights: [...new Set(each.rights)] }),
    ),
    limits,
    exactRights: true,
    extras,
  });
}

function checkNames({ name, pattern, kind, rights }: Permission): void {
  checkEnum('kind', kind, ResourceKind);
  if (kind && rights.includes(Right.RIGHT_ADMIN))
    throw invalid('kind', 'admin holds for every kind');
  if (pattern === '') return checkName('permission', name);
  if (name !== '') throw invalid('pattern', 'a permission has a name or a pattern, and not both');
  checkAtMost('pattern', 'The pattern', new NamePattern(pattern).size, PATTERN_STATES_MAX, 'terms');
}

/** As a node of release 0.1 understands it. */
function forLevel1(user: User): User {
  if (Object.values(user.limits ?? {}).some(Boolean)) throw needsUpgrade('limits', 'Limits');
  const permissions = user.permissions.map((each) => {
    const consumes = each.rights.includes(Right.RIGHT_CONSUME);
    const rights = each.rights.filter((right) => !consumes || !PARTED_RIGHTS.includes(right));
    if (rights.some((right) => right > Right.RIGHT_ADMIN))
      throw needsUpgrade('rights', 'The rights watch, purge and seek');
    if (each.pattern || each.kind) throw needsUpgrade('pattern', 'Patterns and kinds');
    return new Permission({ ...each, rights });
  });
  const { name, homeNamespace, limits } = user;
  return new User({ name, homeNamespace, permissions, limits });
}

function completeCredential(given: NewCredential): NewCredential {
  const kind = given.kind || CredentialKind.CREDENTIAL_KIND_TOKEN;
  if (given.hashAlgorithm) checkHash(kind, given.hashAlgorithm, given.secret);
  if (isVouched(kind)) return checkVouched(given);
  const isKey = kind === CredentialKind.CREDENTIAL_KIND_ACCESS_KEY;
  const secret = given.secret || randomSecret(kind);
  checkEnum('kind', kind, CredentialKind);
  checkText('secret', secret, LIMITS.keyBytes);
  if (given.id !== '' && !(isKey && /^[A-Za-z0-9]{8,128}$/.test(given.id))) {
    throw invalid(
      'id',
      'a token or password takes none, and an access key one of 8 to 128 letters and digits',
    );
  }
  if (kind !== CredentialKind.CREDENTIAL_KIND_PASSWORD && !isToken(secret)) {
    throw invalid('secret', `it needs at least ${TOKEN_CHARS_MIN} ASCII characters, and no space`);
  }
  const random = randomBytes(isKey ? 9 : 6).toString('hex');
  return { kind, secret, id: given.id || (isKey ? `WK${random.toUpperCase()}` : random) };
}

function checkHash(kind: CredentialKind, algorithm: string, secret: string): void {
  const [, bytes] = Object.entries(HASH_ALGORITHMS).find(([name]) => name === algorithm) ?? [];
  if (!bytes || kind !== CredentialKind.CREDENTIAL_KIND_PASSWORD)
    throw invalid('hashAlgorithm', 'it is for a password, and is sha256, sha512 or md5');
  const given = Buffer.from(secret, 'base64');
  if (given.length !== HASH_SALT_BYTES + bytes || given.toString('base64') !== secret)
    throw invalid('secret', `it is not a salt and a ${algorithm} digest in base64`);
}
