import type { Broker, Credentials } from '../../../model/broker.js';
import { hasCode, type WherryError } from '../../../model/errors.js';
import { LIMITS } from '../../../model/limits.js';
import type { DoorContext } from '../../../net/door.js';
import type { Reservation, InboundBudget } from '../../../net/limits/inbound-budget.js';
import { Inbox } from './bytes.js';
import { RabbitError } from './errors.js';
import { Output } from './output.js';
import { forced, ClientContext } from './client-context.js';
import type { ByteStream } from './byte-stream.js';
import type { ClientDetails } from '../../../model/connections.js';

/** False if no whole frame has arrived. A promise holds back the frames that follow. */
export type Step = boolean | Promise<void>;

/** How long a client has to take its last frames and hang up. */
const LINGER_MS = 3000;
/** Ticks of half a heartbeat interval. */
const SILENT_TICKS_MAX = 5;
/** How long messages that wait for room outlive their client, and what that counts as meanwhile. */
const ORPHAN_MS = 300_000;
const ORPHAN_BYTES = 64 * 1024;
/** One connection repeats a warning no more often than this. */
const WARNING_MS = 60_000;
/** Each node's publishes under way that would join its inbound budget if they were refused. */
const UNDER_WAY = new WeakMap<InboundBudget, number>();

/** The life of an AMQP or STOMP connection: frames in order, back-pressure, heartbeats and its end. */
export abstract class Connection {
  /** Resolves when the socket is gone and all that the client held is released. */
  readonly closed: Promise<void>;
  protected readonly context: DoorContext;
  protected readonly inbox = new Inbox();
  protected readonly output: Output;
  protected clientContext: ClientContext | undefined;
  /** The client has been told of an error, or is about to be. */
  protected failed = false;
  readonly #door: string;
  readonly #byteStream: ByteStream;
  readonly #heartbeats: NodeJS.Timeout[] = [];
  readonly #reservation: Reservation;
  readonly #warnedAt = new Map<string, number>();
  #orphanTimer: NodeJS.Timeout | undefined;
  #partBytes = 0;
  #bytesUnderWay = 0;
  #deadline: NodeJS.Timeout;
  #login: { broker: Broker; credentials: Credentials } | undefined;
  #released = Promise.resolve();
  #waiting = false;
  /** Frames wait until the client has read some replies. */
  #stalled = false;
  #hungUp = false;
  #ended = false;
  #isDiskLow = false;
  /** What the client was last told. */
  #blockedReason: string | undefined;
  #silentTicks = 0;
  #onUnblocked: (() => void) | undefined;
  #onClosed!: () => void;

  constructor(context: DoorContext, door: string, byteStream: ByteStream) {
    this.context = context;
    this.#door = door;
    this.#byteStream = byteStream;
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    const unsent = context.outbound.open(() => this.#destroy());
    this.output = new Output(byteStream, unsent, () => this.#drained());
    this.#deadline = setTimeout(() => this.#destroy(), LIMITS.handshakeMs);
    this.#reservation = context.inbound.open((reason) => this.#refuseInput(reason));
    byteStream.listen(
      (chunk) => this.#receive(chunk),
      () => this.#hangUp(),
      (bytes) => {
        this.#partBytes = bytes;
        this.#countInput();
      },
    );
  }

  /** Handles one frame from the inbox. */
  protected abstract step(): Step;
  /** Tells the client why its connection ends. */
  protected abstract sendError(error: RabbitError): void;
  protected abstract sendHeartbeat(): void;
  /** Undefined says that it is blocked no longer. */
  protected sendBlocked?(reason: string | undefined): void;
  /** The client is closing, and is to be sent nothing more but the answer. */
  protected onLeave?(): void;
  /** What operators are shown of it. */
  protected details?(): ClientDetails;
  /** All the frames that have arrived are handled. */
  protected onIdle?(): void;

  /** Lets publishes under way be confirmed first, if that is quick. */
  stop(): Promise<void> {
    const fail = (): void => {
      this.fail(new RabbitError('CONNECTION_FORCED', 'the node is stopping'));
      this.clientContext?.batcher.abandon('the node is stopping');
    };
    const patience = setTimeout(fail, LINGER_MS);
    if (this.clientContext) this.clientContext.batcher.after(fail);
    else fail();
    return this.closed.finally(() => clearTimeout(patience));
  }

  fail(cause: unknown): void {
    if (this.failed || this.#ended) return;
    this.failed = true;
    const error = RabbitError.from(cause);
    const { logger } = this.context;
    const about = { door: this.#door, address: this.#byteStream.address };
    if (hasCode(error.cause, 'INTERNAL'))
      logger.error({ ...about, err: cause }, 'connection failed');
    else logger.debug({ ...about, reply: error.reply }, 'connection closed with an error');
    this.#linger();
    this.#onUnblocked?.();
    this.sendError(error);
    void this.release();
  }

  protected get hasCertificate(): boolean {
    return this.#byteStream.certificate().kind === 'certificate';
  }

  /** A client that gives no credentials logs in by its certificate. */
  protected async login(given: Credentials): Promise<Broker> {
    const credentials = given.kind === 'none' ? this.#byteStream.certificate() : given;
    const broker = await this.context.gateway.connect({
      door: this.#door,
      address: this.#byteStream.address,
      credentials,
      details: () => ({ namespace: this.clientContext?.vhost.namespace, ...this.details?.() }),
      onDropped: (reason) => this.fail(forced(reason)),
      onBlocked: (blocked) => this.#setDiskLow(blocked),
    });
    this.#login = { broker, credentials };
    return broker;
  }

  /** Ends the handshake. */
  protected open(vhost: string): ClientContext {
    if (!this.#login) throw new RabbitError('CONNECTION_FORCED', 'the connection is closed');
    this.clientContext = new ClientContext({
      ...this.#login,
      system: this.context.system,
      output: this.output,
      vhost,
      fail: (error) => this.fail(error),
      onUnderWay: (change) => {
        const { inbound } = this.context;
        this.#bytesUnderWay += change;
        UNDER_WAY.set(inbound, (UNDER_WAY.get(inbound) ?? 0) + change);
      },
      onHeld: () => this.#heldChanged(),
      onLost: (count, why) =>
        this.#warn(`messages without confirms were not stored: ${why}`, { count }),
    });
    if (!this.failed) clearTimeout(this.#deadline);
    return this.clientContext;
  }

  /** Zero turns a direction off. */
  protected startHeartbeats(sendMs: number, receiveMs: number): void {
    const send = (): void => {
      if (this.output.unsentBytes === 0) this.sendHeartbeat();
    };
    const check = (): void => {
      // While we are not reading, silence says nothing about the client.
      if (!this.#waiting && ++this.#silentTicks >= SILENT_TICKS_MAX) this.#destroy();
    };
    if (sendMs > 0) this.#heartbeats.push(setInterval(send, sendMs / 2));
    if (receiveMs > 0) this.#heartbeats.push(setInterval(check, receiveMs / 2));
  }

  /** Set while a publish should wait for disk space. */
  protected blockage(): Promise<void> | undefined {
    if (!this.#isDiskLow || this.#hungUp || this.failed) return undefined;
    this.clientContext?.batcher.flush();
    return new Promise((resolve) => (this.#onUnblocked = resolve));
  }

  /** Tells the client if its publishes have begun to wait, or have ceased to. */
  protected tellBlocked(): void {
    if (!this.clientContext || this.failed) return;
    const reason = this.#isDiskLow ? 'low on disk' : this.clientContext.batcher.blockedBy?.message;
    if (!reason === !this.#blockedReason) return;
    this.#blockedReason = reason;
    this.sendBlocked?.(reason);
  }

  /** For a client that closes cleanly, and so may take all that it published to be stored. */
  protected async leave(): Promise<void> {
    const batcher = this.failed ? undefined : this.clientContext?.batcher;
    this.clientContext?.stopDelivering();
    await batcher?.leave();
    this.onLeave?.();
    // Other consumers may need its deliveries, to make the room that it waits for.
    await this.release();
    await batcher?.unblocked();
  }

  /** Requeues the client's deliveries and deletes its exclusive queues. */
  protected release(): Promise<void> {
    this.clientContext?.close();
    if (this.#login) this.#released = this.#login.broker.close();
    this.#login = undefined;
    return this.#released;
  }

  /** Hangs up after what has been written, and reads no more. */
  protected end(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#linger();
    this.output.end();
    this.#byteStream.resume();
  }

  #linger(): void {
    clearTimeout(this.#deadline);
    if (!this.#hungUp) this.#deadline = setTimeout(() => this.#destroy(), LINGER_MS);
  }

  #destroy(): void {
    this.#byteStream.destroy();
    this.#hangUp();
  }

  #setDiskLow(blocked: boolean): void {
    this.#isDiskLow = blocked;
    this.tellBlocked();
    if (!blocked) this.#onUnblocked?.();
  }

  #heldChanged(): void {
    const reason = this.clientContext?.batcher.blockedBy;
    if (reason) this.#warn('a publisher is blocked', { reason: reason.message });
    this.tellBlocked();
    this.#keepOrphans();
    this.#countInput();
  }

  #warn(text: string, details: object): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(text) ?? -Infinity) < WARNING_MS) return;
    this.#warnedAt.set(text, now);
    const { address } = this.#byteStream;
    const namespace = this.clientContext?.vhost.namespace;
    this.context.logger.warn({ address, namespace, ...details }, text);
  }

  /** A client that has gone holds nothing, but its messages go on waiting for room for a while. */
  #keepOrphans(): void {
    const batcher = this.clientContext?.batcher;
    if (!this.#hungUp || !batcher?.blockedBy || this.#orphanTimer) return;
    const why = 'their client left, and no room came';
    this.#orphanTimer = setTimeout(() => batcher.abandon(why), ORPHAN_MS).unref();
    queueMicrotask(() => void batcher.leave().then(() => this.release()));
  }

  #receive(chunk: Buffer): void {
    this.#silentTicks = 0;
    if (this.#ended) return;
    this.clientContext?.heard();
    this.inbox.push(chunk);
    if (this.#waiting || this.#stalled) this.#byteStream.pause();
    else this.#run();
    this.#countInput();
  }

  #countInput(): void {
    const { clientContext } = this;
    const held = clientContext
      ? clientContext.budget.inputBytes + clientContext.batcher.heldBytes
      : 0;
    const orphan = this.#orphanTimer ? ORPHAN_BYTES : 0;
    this.#reservation.set(this.#partBytes + this.inbox.length + held + orphan);
  }

  /** There is no lingering, as the rest of a frame that was cut could not be read. */
  #refuseInput(reason: WherryError): void {
    this.inbox.clear();
    this.fail(new RabbitError('RESOURCE_ERROR', reason.message));
    this.end();
    setImmediate(() => {
      this.clientContext?.batcher.abandon('the node has too much input under way');
      this.#destroy();
    });
  }

  #drained(): void {
    this.clientContext?.pump();
    if (this.#stalled && !this.#waiting && this.output.takesReplies) this.#run();
  }

  #run(): void {
    let step: Step = true;
    while (step === true && !this.#ended && this.output.takesReplies) {
      try {
        step = this.step();
      } catch (error) {
        this.inbox.clear();
        this.fail(error);
      }
    }
    this.#stalled = step === true && !this.#ended;
    if (typeof step !== 'boolean') return this.#wait(step);
    this.clientContext?.batcher.setMidWrite(this.inbox.length > 0);
    // Acks may have made room for deliveries.
    this.clientContext?.pump();
    this.onIdle?.();
    if (this.inbox.length === 0) this.inbox.clear();
    if (this.#hungUp) return this.#finish();
    const pressure = this.#pressure();
    if (pressure) this.#wait(pressure);
    else if (!this.#stalled) this.#byteStream.resume();
  }

  #pressure(): Promise<void> | undefined {
    if (!this.clientContext || this.failed || this.#ended) return undefined;
    const { batcher, broker } = this.clientContext;
    if (batcher.blockedBy && !this.#readsAhead(this.clientContext)) return batcher.nextRound();
    // Or a quota could hand back more than the node can hold.
    if (this.#bytesUnderWay > 0 && this.#inboundShare() >= 1 / 2) return batcher.returned();
    return batcher.fullness() ?? broker.congestion;
  }

  /** A blocked client is read on while memory allows, as its acks may make the room that it waits for. */
  #readsAhead({ batcher, budget }: ClientContext): boolean {
    const share = budget.hasDeliveries ? 3 / 4 : 1 / 4;
    return batcher.heldBytes < LIMITS.unconfirmedBytes && this.#inboundShare() < share;
  }

  #inboundShare(): number {
    const { inbound } = this.context;
    return (inbound.bytes + (UNDER_WAY.get(inbound) ?? 0)) / LIMITS.inboundBytes;
  }

  #wait(work: Promise<void>): void {
    this.#waiting = true;
    const carryOn = (): void => {
      this.#waiting = false;
      this.#run();
      this.#countInput();
    };
    work.then(carryOn, (error: unknown) => {
      this.fail(error);
      carryOn();
    });
  }

  /** Frames that had arrived are still handled: a client may publish and hang up at once. */
  #hangUp(): void {
    if (this.#hungUp) return;
    this.#hungUp = true;
    this.output.end();
    this.#keepOrphans();
    this.#onUnblocked?.();
    if (!this.#waiting) this.#run();
  }

  #finish(): void {
    this.inbox.clear();
    this.#partBytes = 0;
    this.#ended = true;
    clearTimeout(this.#deadline);
    for (const timer of this.#heartbeats) clearInterval(timer);
    this.#byteStream.destroy();
    void this.#letGo().then(this.#onClosed);
  }

  async #letGo(): Promise<void> {
    // Its last acks may be waiting for a publish, and would come too late after the release.
    await this.clientContext?.batcher.leave();
    await this.release();
    await this.clientContext?.batcher.unblocked();
    clearTimeout(this.#orphanTimer);
    this.#reservation.close();
  }
}
