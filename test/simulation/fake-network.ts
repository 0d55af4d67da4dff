import { CloseReason, type Connection, type Network } from '../../src/transport/network.js';
import type { Random } from './random.js';
import type { Owner, Scheduler } from './scheduler.js';

/** One end of a connection. */
class End implements Connection {
  onFrame: Connection['onFrame'] = () => {};
  onClose: Connection['onClose'] = () => {};
  bytesRead = 0;
  closed = false;
  other!: End;
  /** On its way to this end, in order. */
  readonly incoming: (() => void)[] = [];
  lastArrival = 0;
  stalled = 0;

  constructor(
    readonly network: FakeNetwork,
    readonly host: string,
    readonly owner: Owner | undefined,
  ) {}

  send(parts: readonly Buffer[]) {
    if (this.closed) return;
    const { other } = this;
    const frame = Buffer.concat(parts);
    this.network.carry(other, () => {
      other.bytesRead += frame.length;
      other.onFrame(frame);
    });
  }

  close(reason: string = CloseReason.ended) {
    if (this.closed) return;
    this.closed = true;
    this.network.ends.delete(this);
    this.network.carry(this.other, () => this.other.break(reason));
  }

  break(reason: string) {
    if (this.closed) return;
    this.close();
    this.onClose(reason);
  }
}

/**
 * TCP between hosts. Frames on different connections overtake each other, a cut stalls them until
 * it heals, and a reset loses those in flight.
 */
export class FakeNetwork {
  latencyMs = 2;
  /** For each frame. */
  spikeChance = 0;
  resetChance = 0;
  readonly ends = new Set<End>();
  readonly #scheduler: Scheduler;
  readonly #random: Random;
  readonly #listeners = new Map<string, { owner: Owner; accept(end: End): void }>();
  readonly #cuts = new Map<string, Set<string>>();
  readonly #refusals = new Set<string>();
  readonly #stalled = new Set<End>();

  constructor(scheduler: Scheduler, random: Random) {
    this.#scheduler = scheduler;
    this.#random = random;
  }

  /** The network as one run of a process sees it. An address is `host:port`. */
  attach(host: string, owner: Owner): Network {
    return {
      listen: async (accept) => {
        this.#listeners.set(host, { owner, accept });
        return { close: () => this.#listeners.delete(host) };
      },
      dial: (address) => this.#dial(new End(this, host, owner), address.split(':')[0]),
    };
  }

  /** A killed process's connections are closed by its kernel. After a power cut nobody says so. */
  crash(host: string, powerLost: boolean) {
    this.#listeners.delete(host);
    for (const end of this.ends) {
      if (end.host !== host || !end.owner) continue;
      if (!powerLost) end.close();
      end.closed = true;
      this.ends.delete(end);
    }
  }

  /** One way only. */
  cut(from: string, to: string) {
    this.#cuts.set(from, (this.#cuts.get(from) ?? new Set<string>()).add(to));
  }

  /** As a firewall that answers calls with a reset. */
  refuse(from: string, to: string) {
    this.#refusals.add(`${from}>${to}`);
  }

  separate(some: readonly string[], others: readonly string[]) {
    for (const one of some) {
      for (const other of others) {
        this.cut(one, other);
        this.cut(other, one);
      }
    }
  }

  heal() {
    this.#cuts.clear();
    this.#refusals.clear();
    for (const end of this.#stalled) for (; end.stalled > 0; end.stalled--) this.#schedule(end);
    this.#stalled.clear();
  }

  reset(end: End) {
    for (const side of [end, end.other]) side.incoming.fill(() => side.break(CloseReason.reset));
    this.carry(end, () => end.break(CloseReason.reset));
  }

  carry(to: End, arrive: () => void) {
    if (to.closed) return;
    to.incoming.push(arrive);
    this.#schedule(to);
    if (this.resetChance > 0 && this.#random.chance(this.resetChance)) this.reset(to);
  }

  #dial(near: End, host: string) {
    const listener = this.#listeners.get(host);
    const far = new End(this, host, listener?.owner);
    [near.other, far.other] = [far, near];
    this.ends.add(near).add(far);
    this.carry(far, () => {
      const allowed = !this.#refusals.has(`${near.host}>${host}`);
      if (allowed && listener && this.#listeners.get(host) === listener) listener.accept(far);
      else far.close(CloseReason.refused);
    });
    return near;
  }

  #schedule(to: End) {
    const { now } = this.#scheduler;
    const spikes = this.spikeChance > 0 && this.#random.chance(this.spikeChance);
    const delayMs = this.#random.next() * (spikes ? 400 : this.latencyMs);
    to.lastArrival = Math.max(to.lastArrival, now + delayMs);
    this.#scheduler.after(to.lastArrival - now, () => this.#arrive(to), to.owner);
  }

  #arrive(to: End) {
    if (to.closed) return;
    if (!this.#cuts.get(to.other.host)?.has(to.host)) return to.incoming.shift()!();
    to.stalled++;
    this.#stalled.add(to);
  }
}
