import type { Logger } from 'pino';
import { CredentialKind, type TenantLimits } from '#gen/api';
import type {
  Broker,
  ClientInfo,
  Credentials,
  DocumentRef,
  Gateway,
  QueueBroker,
} from '../model/broker.js';
import { WherryError } from '../model/errors.js';
import { DEFAULT_NAMESPACE, SYSTEM_NAMESPACE } from '../model/names.js';
import type { ScramSalt } from '../model/scram.js';
import { type Claims, isJwt, type SingleSignOn } from '../model/sign-on.js';
import { Account, ADMIN_NAME, USER_KIND } from './account.js';
import { hostOf } from './address.js';
import { Allowance } from './allowance.js';
import { Audit } from './audit.js';
import { Directory, type Identity, type LocalDocuments } from './directory.js';
import { ExpiryAlarm } from './expiry-alarm.js';
import { Guard } from './guard.js';
import { GuardedBroker, type Shared } from './guarded-broker.js';
import { Login, type Proof, Standing } from './login.js';
import { RefusedPublishes } from './refused-publishes.js';
import { ScramLogins } from './scram.js';
import { digestOf, Secrets } from './secrets.js';
import { type Commons, Tenants } from './tenants.js';
import { Users } from './users.js';
import { proofOf } from './vouched.js';
import type { Members } from '../model/members.js';
import { ClusterConnections } from './connections/cluster-connections.js';
import { type Presence, Roster } from './connections/roster.js';

/** The node's broker, which checks nothing. */
export interface OpenBroker extends LocalDocuments {
  readonly system: QueueBroker;
  connect(client: ClientInfo): Promise<QueueBroker>;
  /** Resolves when this node has all that was confirmed. */
  catchUp(): Promise<void>;
  limitsOf(namespace: string): TenantLimits | undefined;
  /** Closes each lasting connection for which there is a reason. */
  dropClients(reasonFor: (client: ClientInfo) => WherryError | undefined): void;
  on(event: 'document', listener: (document: DocumentRef | undefined) => void): unknown;
}

export interface AccessOptions {
  readonly broker: OpenBroker;
  readonly logger: Logger;
  readonly commons: Commons;
  readonly singleSignOn?: SingleSignOn;
  /** Undefined opens the doors: every client is then an anonymous administrator. */
  readonly adminTokens: readonly string[] | undefined;
  /** This member's name, and its way to the others. */
  readonly node: string;
  readonly members: Members;
}

/** Authenticates each client, and gives it a broker that does only what its user may. */
export class AccessGateway implements Gateway {
  /** For the node itself. It checks no rights. */
  readonly system: Broker;
  readonly tenants: Tenants;
  readonly refused: RefusedPublishes;
  private readonly shared: Shared;
  private readonly broker: OpenBroker;
  private readonly roster: Roster;
  private readonly directory: Directory;
  private readonly audit: Audit;
  private readonly scram: ScramLogins;
  private readonly secrets = new Secrets();
  private readonly anonymous = Account.withAllRights('');
  private readonly admin = Account.withAllRights(ADMIN_NAME);
  private readonly logins = new WeakMap<ClientInfo, Login>();
  private readonly alarm = new ExpiryAlarm(() => this.dropExpired());
  private readonly singleSignOn: SingleSignOn | undefined;
  private adminDigests: ReadonlySet<string> | undefined;
  /** Until then, this node's copy may hold a credential that was revoked long ago. */
  private caughtUp = false;

  constructor({
    broker,
    logger,
    commons,
    adminTokens,
    singleSignOn,
    node,
    members,
  }: AccessOptions) {
    this.singleSignOn = singleSignOn;
    this.broker = broker;
    this.directory = new Directory(broker);
    this.scram = new ScramLogins(this.directory);
    this.audit = new Audit(logger);
    this.refused = new RefusedPublishes(logger);
    this.tenants = new Tenants(commons, (kind, name) =>
      kind === 'user' ? this.directory.accounts.get(name)?.user.limits : broker.limitsOf(name),
    );
    const catchUp = (): Promise<void> => broker.catchUp();
    const users = new Users(broker.system, this.directory, this.secrets, catchUp);
    this.roster = new Roster(node, broker);
    const connections = new ClusterConnections(broker.system.cluster, this.roster, members);
    this.shared = { users, connections, refused: this.refused, catchUp };
    this.system = Object.assign(broker.system, {
      user: '',
      homeNamespace: DEFAULT_NAMESPACE,
      account: this.anonymous.user,
      users,
      connections,
      may: () => true,
      mayIn: () => true,
      enter: () => {},
      checkGroup: () => Promise.resolve(),
      expiresAt: undefined,
      renew: () => Promise.resolve(),
    });
    if (adminTokens) this.setAdminTokens(adminTokens);
    broker.on('document', (document) => {
      if (!document) this.startOver();
      else if (document.namespace === SYSTEM_NAMESPACE && document.kind === USER_KIND)
        this.reload([document.name]);
    });
  }

  get refusals(): number {
    return this.audit.refusals;
  }

  setAdminTokens(tokens: readonly string[]): void {
    this.adminDigests = new Set(tokens.map(digestOf));
    this.scram.setAdminTokens(tokens);
    this.reload([]);
  }

  async scramSalt(user: string): Promise<ScramSalt | undefined> {
    if (!this.adminDigests) return undefined;
    await this.catchUp();
    return this.scram.saltOf(user);
  }

  async connect(given: ClientInfo): Promise<Broker> {
    const proof = this.adminDigests && (await this.authenticate(given));
    const login = proof && new Login(proof, this.accountOf);
    const user = login?.user ?? '';
    let presence: Presence | undefined;
    // A copy, so that each connection has its own key, and keeps no secret.
    const client: ClientInfo = Object.assign({}, given, {
      credentials: { kind: 'none' } as const,
      subjects: user === ADMIN_NAME ? undefined : login?.subjects,
      holder: proof?.holder,
      onDropped:
        given.onDropped &&
        ((reason: WherryError): void => {
          allowance.pacer.end(reason);
          presence?.leave();
          given.onDropped?.(reason);
        }),
    });
    const allowance = new Allowance(this.tenants, user, client);
    if (login) this.logins.set(client, login);
    const account = (): Account | undefined => (login ? login.account : this.anonymous);
    const inner = await this.broker.connect(client);
    try {
      allowance.admit();
      this.alarm.setFor(proof?.expiresAt);
      const guard = new Guard(user, account, client, this.audit);
      const standing = new Standing(login, (credentials) => this.renew(client, credentials));
      presence = this.roster.join(client, user, guard.account.user.homeNamespace);
      return new GuardedBroker(inner, guard, allowance, this.shared, standing, presence);
    } catch (error) {
      await allowance.close();
      await inner.close();
      throw error;
    }
  }

  /** A consumer is checked only when it starts, so the new credentials must give all that the old did. */
  private async renew(client: ClientInfo, credentials: Credentials): Promise<void> {
    const login = this.logins.get(client)!;
    const proof = await this.authenticate({ ...client, credentials }, login.user);
    const [before, next] = [login.account, new Login(proof, this.accountOf)];
    if (next.user !== login.user || !before || !next.account?.covers(before))
      throw this.refusal(client, "The new credentials are another user's, or give fewer rights.");
    login.restOn(proof);
    client.holder = proof.holder;
    this.alarm.setFor(proof.expiresAt);
  }

  private async authenticate(client: ClientInfo, wanted?: string): Promise<Proof> {
    const { credentials } = client;
    if (credentials.kind === 'none') {
      const message = 'This cluster needs credentials. Pass a token, a password or an access key.';
      throw this.refusal(client, message);
    }
    if (credentials.kind === 'certificate') {
      if (credentials.expiresAt <= Date.now())
        throw this.refusal(client, 'The certificate has expired.');
      return this.match(client, credentials, this.directory.certificates, wanted);
    }
    if (credentials.kind === 'scram') {
      const identity = await this.scram.identify(credentials);
      if (identity) return { identities: [identity] };
      throw this.refusal(client, 'The credentials are wrong, or have been revoked.');
    }
    const known = this.identify(credentials);
    if (known && (this.caughtUp || known.user === ADMIN_NAME)) return { identities: [known] };
    const jwt = known ? undefined : jwtIn(credentials);
    if (jwt !== undefined && this.singleSignOn) {
      const named = credentials.kind === 'password' ? credentials.user : undefined;
      const claims = await this.singleSignOn.verify(jwt).catch((error: unknown) => {
        throw this.audit.refused(undefined, client, WherryError.from(error));
      });
      return this.match(client, claims, this.directory.claims, wanted ?? named);
    }
    await this.catchUp();
    const identity = this.identify(credentials) ?? (await this.checkPassword(client));
    if (identity) return { identities: [identity] };
    throw this.refusal(client, 'The credentials are wrong, or have been revoked.');
  }

  private async match(
    client: ClientInfo,
    claims: Claims,
    index: ReadonlyMap<string, Identity>,
    wanted: string | undefined,
  ): Promise<Proof> {
    const known = this.caughtUp && proofOf(claims, index, wanted);
    if (known) return known;
    await this.catchUp();
    const proof = proofOf(claims, index, wanted);
    if (proof) return proof;
    const holder = JSON.stringify(claims.claims[0]?.slice(0, 200) ?? '');
    throw this.refusal(client, `No user has a credential for ${holder}, or for its other claims.`);
  }

  /** A credential may be newer than this node's copy of the users. */
  private async catchUp(): Promise<void> {
    await this.broker.catchUp();
    this.caughtUp = true;
  }

  private refusal(client: ClientInfo, message: string): WherryError {
    return this.audit.refused(undefined, client, new WherryError('UNAUTHENTICATED', message));
  }

  /** All that can be told at once. */
  private identify(
    credentials: Exclude<Credentials, { kind: 'none' | 'certificate' | 'scram' }>,
  ): Identity | undefined {
    const { accounts, tokens, accessKeys } = this.directory;
    if (credentials.kind === 'signature') {
      const identity = accessKeys.get(credentials.keyId);
      const secret = identity && accounts.get(identity.user)!.secrets[identity.credential]!.proof;
      return secret && credentials.verify(Buffer.from(secret).toString()) ? identity : undefined;
    }
    const digest = digestOf(
      credentials.kind === 'token' ? credentials.token : credentials.password,
    );
    const identity = this.adminDigests?.has(digest)
      ? { user: ADMIN_NAME, credential: digest }
      : tokens.get(digest);
    if (credentials.kind === 'token' || identity?.user === credentials.user) return identity;
    const { user, password } = credentials;
    const proven = Object.entries(accounts.get(user)?.secrets ?? {}).find(([, sealed]) =>
      this.secrets.isProven(sealed, password),
    );
    return proven && { user, credential: proven[0] };
  }

  private async checkPassword({ credentials, address }: ClientInfo): Promise<Identity | undefined> {
    if (credentials.kind !== 'password') return undefined;
    const { user, password } = credentials;
    const account = this.directory.accounts.get(user);
    for (const { id, kind } of account?.user.credentials ?? []) {
      const right =
        kind === CredentialKind.CREDENTIAL_KIND_PASSWORD &&
        (await this.secrets.matches(kind, account!.secrets[id]!, password, hostOf(address)));
      if (right) return { user, credential: id };
    }
    return undefined;
  }

  private readonly accountOf = ({ user, credential }: Identity): Account | undefined => {
    if (user === ADMIN_NAME) return this.adminDigests?.has(credential) ? this.admin : undefined;
    const account = this.directory.accounts.get(user);
    return account && Object.hasOwn(account.secrets, credential) ? account : undefined;
  };

  /** Clients take UNAVAILABLE as a cue to connect again, which they do with their newest token. */
  private dropExpired(): void {
    const reason = new WherryError(
      'UNAVAILABLE',
      'The token or certificate of this connection has expired. Connect again with a new one.',
    );
    const now = Date.now();
    this.broker.dropClients((client) => {
      const expiresAt = this.logins.get(client)?.proof.expiresAt;
      if (expiresAt !== undefined && expiresAt <= now) return reason;
      this.alarm.setFor(expiresAt);
      return undefined;
    });
  }

  private startOver(): void {
    const reason = new WherryError('UNAVAILABLE', 'This node is catching up. Connect again.');
    this.caughtUp = false;
    this.broker.dropClients((client) => (this.logins.has(client) ? reason : undefined));
    this.reload(this.directory.allNames());
  }

  /** A consumer is checked only when it starts, so a connection that loses any right has to start again. */
  private reload(names: Iterable<string>): void {
    const narrowed = new Set<string>();
    for (const name of names) {
      const before = this.directory.accounts.get(name);
      this.directory.reload(name);
      if (before && !this.directory.accounts.get(name)?.covers(before)) narrowed.add(name);
    }
    this.broker.dropClients((client) => {
      const login = this.logins.get(client);
      if (!login) return undefined;
      const { identities } = login.proof;
      // A token that has lost one of its groups still has the others.
      if (!identities.some(this.accountOf))
        return new WherryError('UNAUTHENTICATED', 'These credentials have been revoked.');
      return !login.account || identities.some(({ user }) => narrowed.has(user))
        ? new WherryError('UNAVAILABLE', "This user's rights have changed. Connect again.")
        : undefined;
    });
  }
}

function jwtIn(credentials: Credentials): string | undefined {
  if (credentials.kind !== 'token' && credentials.kind !== 'password') return undefined;
  const text = credentials.kind === 'token' ? credentials.token : credentials.password;
  return isJwt(text) ? text : undefined;
}
