import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import {
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  status,
} from '@grpc/grpc-js';
import { CallBounds, type CallContext, type ServedCall } from './call-bounds.js';
import { type Shown, shownOn } from './calls.js';

type Method = Parameters<ServerInterceptor>[0];
type Listener = Parameters<ServerInterceptingCallInterface['start']>[0];

/** A call that grpc-js serves, held to the node's budgets. */
export class BoundedCall extends ServerInterceptingCall implements ServedCall {
  readonly isEager = false;
  readonly bounds: CallBounds;
  #listener: Listener | undefined;
  #onSent: (() => void) | undefined;

  constructor(
    next: ServerInterceptingCallInterface,
    private readonly method: Method,
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    context: CallContext,
  ) {
    super(next);
    this.bounds = new CallBounds(stream, headers, context, this);
  }

  get requestStream(): boolean {
    return this.method.requestStream;
  }

  /** grpc-js would read the certificate anew for each call. */
  override getAuthContext(): Shown {
    return shownOn(this.stream);
  }

  override start(listener: Listener): void {
    const { input } = this.bounds;
    this.#listener = listener;
    input.open();
    super.start({
      ...listener,
      onCancel: () => {
        input.close();
        listener.onCancel();
      },
    });
  }

  override startRead(): void {
    this.bounds.input.read();
  }

  override sendMessage(response: unknown, proceed: () => void): void {
    // Only health and reflection answer with objects, which are small.
    const bytes = response instanceof Uint8Array ? response.length : 0;
    this.bounds.sending(bytes);
    super.sendMessage(response, () => {
      const onSent = this.#onSent;
      this.#onSent = undefined;
      this.bounds.sent(bytes);
      onSent?.();
    });
    if (this.bounds.isFull) this.#onSent = proceed;
    else proceed();
  }

  deliver(bytes: Buffer | undefined): void {
    if (!bytes) return this.#listener!.onReceiveHalfClose();
    let request: unknown;
    try {
      request = this.method.requestDeserialize(bytes);
    } catch {
      return this.bounds.fail({ code: status.INTERNAL, details: 'The request does not decode.' });
    }
    this.#listener!.onReceiveMessage(request);
  }
}
