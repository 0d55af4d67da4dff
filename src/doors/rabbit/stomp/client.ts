import { PublishTracker } from '../../../model/publish-tracker.js';
import type { RabbitError } from '../core/errors.js';
import type { Queue } from '../core/queues.js';
import type { ClientContext } from '../core/client-context.js';
import { checkNotReserved } from '../core/vhost.js';
import { headerLine, writeFrame, type Headers, type Version } from './codec.js';
import { asksOfQueue, declarationOf } from './headers.js';

const SHARED_QUEUE = { durable: true, exclusive: false, autoDelete: false };

/** What the parts of a connected STOMP client share. */
export class Client {
  readonly clientContext: ClientContext;
  readonly version: Version;
  readonly publisher = new PublishTracker();
  /** False once the client has been told of an error. */
  open = true;
  /** The receipt that the frame which failed had asked for. */
  failedReceipt: string | undefined;
  /** Why a message was not stored. No later receipt may be given, as it would vouch for that one. */
  refusal: RabbitError | undefined;

  constructor(clientContext: ClientContext, version: Version) {
    this.clientContext = clientContext;
    this.version = version;
  }

  send(command: string, lines: string, body?: Uint8Array): void {
    if (!this.open) return;
    writeFrame(this.clientContext.output.out, command, lines, body);
    this.clientContext.output.endFrame();
  }

  sendReceipt(receipt: string): void {
    if (this.refusal) return this.fail(this.refusal, receipt);
    this.send('RECEIPT', headerLine(this.version, 'receipt-id', receipt));
  }

  fail(error: unknown, receipt: string | undefined): void {
    this.failedReceipt = receipt;
    this.clientContext.fail(error);
  }

  /** Declares the queue behind `/queue/name`. */
  declareShared(name: string, headers: Headers): Promise<Queue> {
    checkNotReserved('queue', name);
    const takes = asksOfQueue(headers) ? 'same' : 'any';
    return this.clientContext.vhost.declareQueue(name, declarationOf(headers, SHARED_QUEUE), takes);
  }
}
