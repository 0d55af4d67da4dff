import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Action, type Subscription } from '#gen/api';
import { type DeliveryRef, refsOf } from '../../model/ack-id.js';
import { DEFAULTS } from '../../model/defaults.js';
import { messageOf } from '../../model/errors.js';
import type { Consumer, Delivery } from '../../model/messaging.js';
import type { PushFormat } from '../../model/push.js';
import type { Connection } from '../connection.js';
import type { BrokerCore } from '../core.js';
import { traceHeaders } from './formats.js';
import type { HttpSender, Target } from './http-sender.js';

const FIRST_WINDOW = 2;
const PAUSE_MS_MIN = 100;
const PAUSE_MS_MAX = 10_000;
const BYTES_UNDER_WAY = 32 * 1024 * 1024;
const RESTART_MS = 250;
/** How long acks wait for others, while there are messages at hand. */
const ACKS_WAIT_MS = 10;

export interface PushTools {
  readonly core: BrokerCore;
  readonly sender: HttpSender;
  readonly logger: Logger;
  connect(): Connection;
  formatOf(name: string): PushFormat | undefined;
}

/** Pushes one subscription. Its window grows with each success, and a failure halves it and pauses. */
export class Pusher {
  failures = 0;
  private readonly underWay = new Set<Promise<void>>();
  private connection: Connection | undefined;
  private consumer: Consumer | undefined;
  private target: Target | undefined;
  private acks: DeliveryRef[] = [];
  private acksTimer: NodeJS.Timeout | undefined;
  private acksSoon: NodeJS.Immediate | undefined;
  private window: number;
  private credit = 0;
  private pause: NodeJS.Timeout | undefined;
  private pauseMs = 0;
  private stopped = false;

  constructor(
    private readonly tools: PushTools,
    public settings: Subscription,
  ) {
    this.window = Math.min(FIRST_WINDOW, settings.push!.maxConcurrency);
    void this.start();
  }

  /** A new endpoint deserves a fresh start. */
  update(settings: Subscription): void {
    const moved = settings.push!.url !== this.settings.push!.url;
    this.settings = settings;
    this.window = Math.min(this.window, settings.push!.maxConcurrency);
    if (!moved) return;
    this.pauseMs = 0;
    this.pauseFor(0);
  }

  /** Requests under way are seen through, so that a change of leader repeats none. */
  async stop(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.pause);
    const cancelled = this.consumer?.cancel();
    await Promise.all([cancelled, ...this.underWay]);
    this.sendAcks();
    await this.connection?.close();
  }

  private async start(): Promise<void> {
    while (!this.stopped) {
      const connection = (this.connection = this.tools.connect());
      this.credit = this.wantedCredit;
      try {
        this.consumer = await connection.consume(this.settings, {
          name: 'push',
          pushes: true,
          owned: true,
          leaseMs: Infinity,
          maxMessages: this.credit,
          maxBytes: BYTES_UNDER_WAY,
          onReadable: () => this.pump(),
          onEnd: () => void this.restart(connection),
        });
        return;
      } catch {
        await connection.close();
        await sleep(RESTART_MS, undefined, { ref: false });
      }
    }
  }

  private async restart(ended: Connection): Promise<void> {
    this.consumer = undefined;
    await Promise.all(this.underWay);
    this.sendAcks();
    await ended.close();
    await sleep(RESTART_MS, undefined, { ref: false });
    await this.start();
  }

  /** Twice the window, so that messages are at hand while acks are on their way through the log. */
  private get wantedCredit(): number {
    return 2 * 2 ** Math.ceil(Math.log2(this.window));
  }

  private pump(): void {
    const { consumer } = this;
    if (!consumer || this.stopped) return;
    if (this.credit !== this.wantedCredit) {
      this.credit = this.wantedCredit;
      void this.tools.core.insist(() => consumer.adjust({ maxMessages: this.credit }));
    }
    while (!this.pause && this.underWay.size < this.window) {
      const deliveries = consumer.read(this.window - this.underWay.size);
      if (deliveries.length === 0) return this.sendAcksSoon();
      for (const delivery of deliveries) {
        const request: Promise<void> = this.send(delivery).then(() => {
          this.underWay.delete(request);
          this.pump();
        });
        this.underWay.add(request);
      }
    }
  }

  private async send(delivery: Delivery): Promise<void> {
    const { settings } = this;
    const { url, format: formatName } = settings.push!;
    try {
      const format = this.tools.formatOf(formatName);
      if (!format)
        throw new Error(`the leader has the door for format "${formatName}" switched off`);
      const { headers, body } = await format.render(settings, delivery);
      const request = { headers: Object.assign(traceHeaders(delivery), headers), body };
      const timeoutMs =
        settings.ackDeadlineMs > 1 ? settings.ackDeadlineMs : DEFAULTS.ackDeadlineMs;
      const { sender } = this.tools;
      if (this.target?.url !== url) this.target = sender.targetOf(url);
      const status = await sender.post(this.target, request, timeoutMs);
      if (!(format.isAck?.(status) ?? (status >= 200 && status < 300)))
        throw new Error(`the endpoint answered ${status}`);
    } catch (error) {
      return this.fail(
        delivery,
        `Push failed: ${messageOf(error) || String((error as { code?: string }).code)}.`,
      );
    }
    this.window = Math.min(this.window + 1, this.settings.push!.maxConcurrency);
    this.pauseMs = 0;
    this.acks.push(...refsOf([delivery]));
    this.acksTimer ??= setTimeout(() => this.sendAcks(), ACKS_WAIT_MS);
    if (4 * this.acks.length >= this.credit) this.sendAcksSoon();
  }

  /** With those of the other answers that have arrived. */
  private sendAcksSoon(): void {
    if (this.acks.length > 0) this.acksSoon ??= setImmediate(() => this.sendAcks());
  }

  private sendAcks(): void {
    clearTimeout(this.acksTimer);
    clearImmediate(this.acksSoon);
    this.acksTimer = this.acksSoon = undefined;
    // In order, so that they make few ranges.
    const acks = this.acks.splice(0).sort((a, b) => a.position - b.position);
    if (acks.length > 0) void this.settle(Action.ACTION_ACK, acks);
  }

  private async fail(delivery: Delivery, error: string): Promise<void> {
    const { namespace, name } = this.settings;
    this.failures++;
    this.window = Math.max(1, this.window >> 1);
    if (!this.pause) {
      this.pauseMs = Math.min(Math.max(2 * this.pauseMs, PAUSE_MS_MIN), PAUSE_MS_MAX);
      if (this.pauseMs === PAUSE_MS_MAX)
        this.tools.logger.warn({ namespace, subscription: name }, error);
      this.pauseFor(this.pauseMs);
    }
    await this.settle(Action.ACTION_NACK, [delivery], error);
  }

  private pauseFor(waitMs: number): void {
    clearTimeout(this.pause);
    this.pause = setTimeout(() => {
      this.pause = undefined;
      this.pump();
    }, waitMs).unref();
  }

  private settle(action: Action, deliveries: DeliveryRef[], error?: string): Promise<void> {
    const connection = this.connection!;
    return this.tools.core.insist(() =>
      connection.settle({
        subscription: this.settings,
        action,
        deliveries,
        error,
        lazy: true,
      }),
    );
  }
}
