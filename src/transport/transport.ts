import { Hello, Lane } from '#gen/peer';
import { Channel, PROTOCOL } from './peer-link.js';
import { encodeFrame } from './frames.js';
import type { Connection, Network } from './network.js';

const STRANGERS_MAX = 24;

export interface SwitchboardHost {
  /** Who this node is just now. */
  describe(): Hello.$Properties;
  /** The caller has had our hello. Take the channel over, or close it. */
  onCall(channel: Channel, caller: Hello): void;
}

/** Opens and answers channels. It outlasts a node's files, and so its identities. */
export class Switchboard {
  readonly #network: Network;
  readonly #host: SwitchboardHost;
  readonly #channels = new Set<Channel>();
  /** Callers that have yet to say hello, oldest first. */
  readonly #strangers = new Set<Channel>();
  #listener: { close(): void } | undefined;

  constructor(network: Network, host: SwitchboardHost) {
    this.#network = network;
    this.#host = host;
  }

  async listen(): Promise<void> {
    this.#listener = await this.#network.listen((connection) => {
      const channel = this.#adopt(connection);
      if (!this.#listener) return channel.close();
      const [oldest] = this.#strangers.add(channel);
      if (this.#strangers.size > STRANGERS_MAX) oldest?.close();
      channel.onClose = () => this.#strangers.delete(channel);
      channel.onHello = (caller) => {
        this.#strangers.delete(channel);
        this.#greet(channel, caller.lane, caller.memberId);
        this.#host.onCall(channel, caller);
      };
    });
  }

  dial(address: string, lane: Lane, to = ''): Channel {
    const channel = this.#adopt(this.#network.dial(address));
    this.#greet(channel, lane, to);
    return channel;
  }

  /** Who is at an address, or why there was no answer. */
  probe(address: string): Promise<Hello | string> {
    return new Promise((resolve) => {
      const channel = this.dial(address, Lane.LANE_PROBE);
      channel.onClose = resolve;
      channel.onHello = (hello) => {
        resolve(hello);
        channel.close();
      };
    });
  }

  tick(elapsedMs: number): void {
    for (const channel of this.#channels) {
      if (channel.closed) this.#channels.delete(channel);
      else channel.tick(elapsedMs);
    }
  }

  close(): void {
    this.#listener?.close();
    this.#listener = undefined;
    for (const channel of this.#channels) channel.close();
  }

  #adopt(connection: Connection): Channel {
    const channel = new Channel(connection);
    this.#channels.add(channel);
    return channel;
  }

  #greet(channel: Channel, lane: Lane, to: string): void {
    const hello = new Hello({ ...this.#host.describe(), protocol: PROTOCOL, lane, to });
    channel.send(encodeFrame({ hello }));
  }
}
