import { Lane, type Hello, type Member, type RepairFrame } from '#gen/peer';
import { messageOf, WherryError } from '../../model/errors.js';
import { majorityOf } from '../../raft/configuration.js';
import { DamagedEntryError, DamageError, isOutOfDescriptors } from '../../storage/index.js';
import type { Entry, IncomingSnapshot, Position, Storage } from '../../storage/index.js';
import type { ReplicaContext } from '../context.js';
import type { Driver } from '../driver.js';
import { foundersOf } from '../membership/bootstrap.js';
import { readReplicaRow } from '../apply/applier.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { SnapshotReceiver } from '../snapshot/receiver.js';
import { serveRepair, REQUEST_ENTRIES_MAX } from './repair-server.js';
import { type RepairReply, RepairClient } from './repair-client.js';

/** A node that cannot get an entry goes back to work after this many election timeouts. */
const PATIENCE_ELECTIONS = 5;
const BEHIND = 'it is catching up';

/** The lifecycle, as far as a repair needs it. */
export interface RepairHost {
  /** Undefined while the files are being given up, and after a stop. */
  storage(): Storage | undefined;
  driver(): Driver | undefined;
  /** Runs the work when no other change of the files is under way. */
  change(work: () => Promise<void>): void;
  /** Stops the driver, and ends the session. */
  halt(reason: string): void;
  /** Loads the machine anew. */
  load(): Promise<void>;
  /** Closes and opens the files, and loads the machine. */
  reopen(): Promise<void>;
  start(): void;
}

/**
 * Gets a node's files what they lack from other nodes: intact copies of damaged entries, a snapshot,
 * and the entries that a snapshot pins. The node keeps its identity, its vote and its log. It goes on
 * serving meanwhile, unless its machine has asked for an entry that is not there.
 */
export class Repair {
  readonly #context: ReplicaContext;
  readonly #host: RepairHost;
  readonly #repairClient: RepairClient;
  /** Set while the driver is stopped for the sake of a repair. */
  #halt: { reopens: boolean; awaitsMending: boolean; ageMs: number } | undefined;
  #roundDue = false;
  #sinceRoundMs = Infinity;
  /** As the driver last had them. */
  #members: Member.$Properties[] | undefined;
  #snapshotLink: PeerLink | undefined;
  /** What the last request that got no entry was told. */
  #refusals: RepairReply[] | undefined;

  constructor(context: ReplicaContext, host: RepairHost) {
    this.#context = context;
    this.#host = host;
    this.#repairClient = new RepairClient(context.transport);
  }

  /** It is known even while the driver is stopped. */
  get isSoleVoter(): boolean {
    this.#noteMembers();
    const voters = this.#members?.filter(({ voter }) => voter) ?? [];
    return voters.length === 1 && voters[0]!.name === this.#context.options.name;
  }

  /** For the machine. A delivery can wait until a damaged entry is mended, and apply cannot. */
  readEntry(storage: Storage, index: number): Buffer {
    try {
      return storage.readEntry(index);
    } catch (cause) {
      if (!(cause instanceof DamagedEntryError)) throw cause;
      if (this.#host.driver()?.applier.applying === false) {
        const message = 'This node is mending its copy of a message. Try again.';
        throw new WherryError('UNAVAILABLE', message, { cause });
      }
      // Apply might take the error for the outcome of a command, and go on.
      this.#context.fail(cause);
      throw cause;
    }
  }

  /** Takes a failure over, if the node can get past it with the files that it has. */
  handles(error: unknown): boolean {
    const awaitsMending = error instanceof DamagedEntryError;
    if (!awaitsMending && !isOutOfDescriptors(error)) return false;
    if (!this.#halt) this.#context.logger.warn({ reason: messageOf(error) }, 'Pausing the replica');
    // The machine may be half way through an entry, so it starts again from the last checkpoint.
    this.#stopDriver(awaitsMending ? 'it is mending a damaged entry' : 'it is out of descriptors');
    this.#halt = { reopens: true, awaitsMending, ageMs: 0 };
    this.#sinceRoundMs = Infinity;
    return true;
  }

  /** Whether the driver must wait. It is started when the repair is done. */
  holdsBack(storage: Storage): boolean {
    if (storage.incomplete && !this.#halt) this.#haltToCatchUp();
    return this.#halt !== undefined;
  }

  /** True if it has taken the call, which must be from this cluster. */
  accepts(peerLink: PeerLink, { lane, to }: Hello): boolean {
    const storage = this.#host.storage();
    const driver = this.#host.driver();
    if (storage && lane === Lane.LANE_REPAIR) serveRepair(peerLink, storage);
    else if (driver && lane === Lane.LANE_SNAPSHOT && to === driver.raft.id) this.#accept(peerLink);
    else return false;
    return true;
  }

  tick(elapsedMs: number): void {
    this.#sinceRoundMs += elapsedMs;
    if (this.#halt) this.#halt.ageMs += elapsedMs;
    if (this.#roundDue || this.#sinceRoundMs < 2 * this.#context.tuning.heartbeatMs) return;
    if (!this.#halt && !this.#host.storage()?.unmended) return;
    this.#roundDue = true;
    this.#host.change(() =>
      this.#round().finally(() => {
        this.#roundDue = false;
        this.#sinceRoundMs = 0;
      }),
    );
  }

  /** Drops all that is under way: the files are being closed. */
  cancel(): void {
    this.#halt = this.#members = undefined;
    this.#roundDue = false;
    this.#snapshotLink?.close();
    this.#repairClient.hangUp();
  }

  #accept(peerLink: PeerLink): void {
    const driver = this.#host.driver();
    this.#snapshotLink?.close('another snapshot has started');
    this.#snapshotLink = peerLink;
    const receiver = new SnapshotReceiver(peerLink);
    this.#host.change(async () => {
      if (this.#host.driver() === driver) await this.#receive(receiver);
      peerLink.close();
      await this.#resumeIfWhole();
    });
  }

  async #round(): Promise<void> {
    const storage = this.#host.storage();
    if (!storage) return;
    this.#refusals = undefined;
    if (this.#halt?.reopens && !this.#halt.awaitsMending) return this.#resume();
    await (storage.incomplete ? this.#catchUp(storage) : this.#mend(storage));
    if (this.#refusals && this.#host.storage()) this.#giveUpIfHopeless(storage, this.#refusals);
    await this.#resumeIfWhole();
  }

  async #mend(storage: Storage): Promise<void> {
    const { logger, tuning } = this.#context;
    const before = storage.figures();
    await storage.mend((wanted) => {
      const some = wanted.slice(0, REQUEST_ENTRIES_MAX);
      const indexes = some.map(({ index }) => index);
      return this.#fetch(storage, { indexes, terms: some.map(({ term }) => term) });
    });
    const after = storage.figures();
    const segments = after.segmentsMended - before.segmentsMended;
    const entries = after.entriesRepaired - before.entriesRepaired;
    this.#context.counts.entriesRepaired += entries;
    if (segments > 0) logger.info({ segments, entries }, 'Mended the log');
    if (!storage.unmended) this.#refusals = undefined;
    const halt = this.#halt;
    if (!halt) return;
    const waitedEnough = halt.ageMs >= PATIENCE_ELECTIONS * tuning.electionMs;
    if (!storage.unmended || segments > 0 || (await this.#pullSnapshot(storage)) || waitedEnough) {
      halt.awaitsMending = false;
    }
  }

  async #catchUp(storage: Storage): Promise<void> {
    const { index: savedIndex, term: savedTerm } = storage.saved;
    // Index 0 is no entry, so this only finds out who has which checkpoint.
    await this.#fetch(storage, { indexes: [0] });
    await storage.maintain();
    if (await this.#pullSnapshot(storage)) return;
    if (savedIndex !== storage.saved.index) return;
    // The others may be short of that checkpoint, and unable to reach it without this node's vote.
    const incoming = storage.receiveEntries();
    try {
      for (let indexes; (indexes = incoming.wanted(REQUEST_ENTRIES_MAX)).length > 0;) {
        const entries = await this.#fetch(storage, { indexes, savedIndex, savedTerm });
        const gap = entries.findIndex(({ index }, at) => index !== indexes[at]);
        if (entries.length === 0 || gap === 0) return;
        await incoming.add(gap < 0 ? entries : entries.slice(0, gap));
      }
      this.#refusals = undefined;
    } catch (error) {
      this.#context.logger.warn({ reason: messageOf(error) }, 'Entries were not received');
    } finally {
      await incoming.close();
    }
  }

  async #fetch(storage: Storage, request: RepairFrame.$Properties): Promise<Entry[]> {
    if (this.#host.storage() !== storage) return [];
    const clusterId = storage.identity!.clusterId;
    const answers = await this.#repairClient.ask(
      { clusterId, addresses: this.#addresses(storage) },
      request,
    );
    const entries = answers.find((answer) => answer.entries.length > 0)?.entries;
    if (!entries) this.#refusals = answers;
    return entries ?? [];
  }

  /** Takes a snapshot from a node that has gone on past what this one lacks. True if that worked. */
  async #pullSnapshot(storage: Storage): Promise<boolean> {
    const [source] = (this.#refusals ?? [])
      .filter(({ saved }) => this.#canUse(storage, saved))
      .sort((a, b) => b.saved.index - a.saved.index);
    if (!source || this.#host.storage() !== storage) return false;
    this.#refusals = undefined;
    const peerLink = this.#repairClient.call(source.address, storage.identity!.clusterId, {});
    const received = await this.#receive(new SnapshotReceiver(peerLink));
    this.#repairClient.hangUp();
    return received;
  }

  #canUse(storage: Storage, { index, term }: Position): boolean {
    const driver = this.#host.driver();
    // If the log has the snapshot's last entry, it may also have later ones that were confirmed.
    if (driver) return index > driver.raft.commitIndex && storage.termAt(index) !== term;
    if (storage.incomplete) return index >= storage.saved.index;
    if (index <= storage.saved.index) return false;
    return index === storage.lastIndex || storage.termAt(index) !== term;
  }

  async #receive(receiver: SnapshotReceiver): Promise<boolean> {
    const storage = this.#host.storage();
    if (!storage) return false;
    try {
      await receiver.receive(storage, (snapshot, at) => this.#install(storage, snapshot, at));
      return true;
    } catch (error) {
      this.#context.logger.warn({ reason: messageOf(error) }, 'A snapshot was not received');
      return false;
    }
  }

  async #install(storage: Storage, snapshot: IncomingSnapshot, at: Position): Promise<boolean> {
    if (this.#host.storage() !== storage || !this.#canUse(storage, at)) return false;
    const { logger, counts } = this.#context;
    this.#haltToCatchUp();
    try {
      await snapshot.install();
      await this.#host.load();
    } catch (error) {
      this.#context.fail(error);
      throw error;
    }
    this.#members = undefined;
    counts.snapshotsInstalled++;
    const { missingBytes } = storage.figures();
    logger.info({ index: at.index, missingBytes }, 'Installed a snapshot');
    return true;
  }

  #haltToCatchUp(): void {
    this.#stopDriver(BEHIND);
    this.#halt = { reopens: false, awaitsMending: false, ageMs: 0 };
  }

  #stopDriver(reason: string): void {
    this.#noteMembers();
    this.#host.halt(reason);
  }

  async #resumeIfWhole(): Promise<void> {
    const storage = this.#host.storage();
    if (!storage || storage.incomplete || this.#halt?.awaitsMending !== false) return;
    await this.#resume();
  }

  async #resume(): Promise<void> {
    const halt = this.#halt;
    if (halt?.reopens) await this.#host.reopen();
    else this.#context.logger.info('Has every message of the snapshot');
    if (this.#halt !== halt) return;
    this.#halt = undefined;
    this.#host.start();
  }

  /** Where all that are asked could answer and none has the entry, a rebuild would not get it either. */
  #giveUpIfHopeless(storage: Storage, refusals: readonly RepairReply[]): void {
    const voters = this.#membersOf(storage).filter(({ voter }) => voter);
    const canRebuild =
      refusals.some(({ tooOld }) => tooOld) && refusals.length >= majorityOf(voters.length);
    const reason = storage.incomplete ? 'it has not finished catching up' : storage.unmended;
    if (reason && (this.isSoleVoter || canRebuild)) this.#context.fail(new DamageError(reason));
  }

  #addresses(storage: Storage): string[] {
    const { peers, name: own } = this.#context.options;
    const addresses = new Map<string, string>();
    for (const { name, peerAddress } of this.#membersOf(storage)) {
      if (name && peerAddress) addresses.set(name, peerAddress);
    }
    for (const { name, address } of peers) addresses.set(name, address);
    addresses.delete(own);
    return [...addresses.values()];
  }

  #membersOf(storage: Storage): readonly Member.$Properties[] {
    this.#noteMembers();
    if (this.#members) return this.#members;
    const identity = storage.identity!;
    const { membership } = readReplicaRow(storage.rows);
    const isOurs = membership?.clusterId === identity.clusterId;
    return (this.#members = (isOurs ? membership : foundersOf(identity)).members);
  }

  #noteMembers(): void {
    const driver = this.#host.driver();
    if (!driver) return;
    this.#members = driver.raft.configuration.members.map((member) => ({
      ...member,
      peerAddress: driver.peerPool.addressOf(member),
    }));
  }
}
