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
import { Account, ADMIN_NAME, credentialSubject, USER_KIND, userSubject } from './account.js';
import { hostOf } from './address.js';
import { Allowance } from './allowance.js';
import { Audit } from './audit.js';
import { Directory, type Identity, type LocalDocuments } from './directory.js';
import { Guard } from './guard.js';
import { GuardedBroker, type Shared } from './guarded-broker.js';
import { RefusedPublishes } from './refused-publishes.js';
import { digestOf, Secrets } from './secrets.js';
import { type Commons, Tenants } from './tenants.js';
import { Users } from './users.js';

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
  /** Undefined opens the doors: every client is then an anonymous administrator. */
  readonly adminTokens: readonly string[] | undefined;
}

/** Authenticates each client, and gives it a broker that does only what its user may. */
export class AccessGateway implements Gateway {
  /** For the node itself. It checks no rights. */
  readonly system: Broker;
  readonly tenants: Tenants;
  readonly refused: RefusedPublishes;
  private readonly shared: Shared;
  private readonly broker: OpenBroker;
  private readonly directory: Directory;
  private readonly audit: Audit;
  private readonly secrets = new Secrets();
  private readonly anonymous = Account.withAllRights('');
  private readonly admin = Account.withAllRights(ADMIN_NAME);
  private readonly identities = new WeakMap<ClientInfo, Identity>();
  private adminDigests: ReadonlySet<string> | undefined;
  /** Until then, this node's copy may hold a credential that was revoked long ago. */
  private caughtUp = false;

  constructor({ broker, logger, commons, adminTokens }: AccessOptions) {
    this.broker = broker;
    this.directory = new Directory(broker);
    this.audit = new Audit(logger);
    this.refused = new RefusedPublishes(logger);
    this.tenants = new Tenants(commons, (kind, name) =>
      kind === 'user' ? this.directory.accounts.get(name)?.user.limits : broker.limitsOf(name),
    );
    const catchUp = (): Promise<void> => broker.catchUp();
    const users = new Users(broker.system, this.directory, this.secrets, catchUp);
    this.shared = { users, refused: this.refused, catchUp };
    this.system = Object.assign(broker.system, {
      user: '',
      homeNamespace: DEFAULT_NAMESPACE,
      users,
      may: () => true,
      enter: () => {},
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
    this.reload([]);
  }

  async connect(given: ClientInfo): Promise<Broker> {
    const identity = this.adminDigests && (await this.authenticate(given));
    const user = identity?.user ?? '';
    // A copy, so that each connection has its own key, and keeps no secret.
    const client: ClientInfo = {
      ...given,
      credentials: { kind: 'none' },
      subjects: identity && subjectsOf(identity),
      onDropped:
        given.onDropped &&
        ((reason) => {
          allowance.pacer.end(reason);
          given.onDropped?.(reason);
        }),
    };
    const allowance = new Allowance(this.tenants, user, client);
    if (identity) this.identities.set(client, identity);
    const account = (): Account | undefined =>
      identity ? this.accountOf(identity) : this.anonymous;
    const inner = await this.broker.connect(client);
    try {
      allowance.admit();
      const guard = new Guard(user, account, client, this.audit);
      return new GuardedBroker(inner, guard, allowance, this.shared);
    } catch (error) {
      await allowance.close();
      await inner.close();
      throw error;
    }
  }

  private async authenticate(client: ClientInfo): Promise<Identity> {
    const { credentials } = client;
    const refuse = (message: string): WherryError =>
      this.audit.refused(undefined, client, new WherryError('UNAUTHENTICATED', message));
    if (credentials.kind === 'none')
      throw refuse('This cluster needs credentials. Pass a token, a password or an access key.');
    const known = this.identify(credentials);
    if (known && (this.caughtUp || known.user === ADMIN_NAME)) return known;
    // The credential may be newer than this node's copy of the users.
    await this.broker.catchUp();
    this.caughtUp = true;
    const identity = this.identify(credentials) ?? (await this.checkPassword(client));
    if (identity) return identity;
    throw refuse('The credentials are wrong, or have been revoked.');
  }

  /** All that can be told at once. */
  private identify(credentials: Exclude<Credentials, { kind: 'none' }>): Identity | undefined {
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

  private accountOf({ user, credential }: Identity): Account | undefined {
    if (user === ADMIN_NAME) return this.adminDigests?.has(credential) ? this.admin : undefined;
    const account = this.directory.accounts.get(user);
    return account && Object.hasOwn(account.secrets, credential) ? account : undefined;
  }

  private startOver(): void {
    const reason = new WherryError('UNAVAILABLE', 'This node is catching up. Connect again.');
    this.caughtUp = false;
    this.broker.dropClients((client) => (this.identities.has(client) ? reason : undefined));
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
      const identity = this.identities.get(client);
      if (!identity) return undefined;
      if (!this.accountOf(identity))
        return new WherryError('UNAUTHENTICATED', 'These credentials have been revoked.');
      return narrowed.has(identity.user)
        ? new WherryError('UNAVAILABLE', "This user's rights have changed. Connect again.")
        : undefined;
    });
  }
}

/** The admin token is a setting of each node, so no entry of the log revokes it. */
function subjectsOf({ user, credential }: Identity): string[] | undefined {
  return user === ADMIN_NAME ? undefined : [userSubject(user), credentialSubject(credential)];
}
