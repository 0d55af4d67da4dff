import type { ClientHttp2Session, OutgoingHttpHeaders } from 'node:http2';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { Client, connectivityState, credentials, Metadata, status } from '@grpc/grpc-js';
import type { ChannelOptions, StatusObject } from '@grpc/grpc-js';
import { PingResponse } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { asIs, methodPath, WINDOW_BYTES } from '../../model/native.js';
import type { ConnectOptions } from '../types/client.js';
import { errorOf } from './failures.js';
import { unknownCall } from './format-1.js';
import { sessionOf } from './internals.js';
import { Stream, type StreamListener } from './stream.js';

const CHANNEL_OPTIONS: ChannelOptions = {
  // A link is one connection: a new link looks the name up and dials again, with no back-off.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.max_receive_message_length': -1,
  'grpc.keepalive_time_ms': 30_000,
  'grpc.keepalive_timeout_ms': 60_000,
  'grpc-node.flow_control_window': WINDOW_BYTES,
};

const PING = methodPath('BrokerService', 'Ping');

export interface Call {
  /** Whether a prompt answer is due, so that silence is a bad sign. */
  expecting: boolean;
  cancel(reason: WherryError): void;
}

/** One connection to one node. */
export class Link {
  /** The node's latest word about itself. */
  pong = new PingResponse();
  /** Counts everything that arrives. */
  heard = 0;
  /** Whether many clients may be waiting for the node, so that it is slow and not silent. */
  isBusy = false;
  readonly calls = new Set<Call>();
  closed = false;
  private retired = false;
  private readonly client: Client;
  private readonly headers: OutgoingHttpHeaders;
  /** The connection that answered the first ping. */
  private session: ClientHttp2Session | undefined;
  private readonly onError: ConnectOptions['onError'];
  private readonly token: ConnectOptions['token'];

  constructor(
    readonly address: string,
    { name = 'wherry-sdk', tls, token, onError }: ConnectOptions,
  ) {
    const { ca, key, cert, serverName } = typeof tls === 'object' ? tls : {};
    const pem = (text?: string | Buffer): Buffer | null => (text ? Buffer.from(text) : null);
    const expected = serverName || address.replace(/^\[|\]?:\d+$/g, '');
    const security = tls
      ? credentials.createSsl(pem(ca), pem(key), pem(cert), {
          checkServerIdentity: (_name, shown) => checkServerIdentity(expected, shown),
        })
      : credentials.createInsecure();
    // grpc-js always names the server in its hello, where TLS allows no IP address.
    const shownName = isIP(expected) ? 'wherry.invalid' : expected;
    this.client = new Client(`dns:${address}`, security, {
      ...CHANNEL_OPTIONS,
      'grpc.primary_user_agent': name,
      ...(tls && { 'grpc.ssl_target_name_override': shownName }),
    });
    this.headers = {
      ':method': 'POST',
      ':authority': address,
      'content-type': 'application/grpc',
      'user-agent': name,
      te: 'trailers',
    };
    this.token = token;
    this.onError = onError;
  }

  /** The node runs release 0.1. */
  get isFormat1(): boolean {
    return this.pong.supportedLevel === 0;
  }

  private get metadata(): Metadata {
    const metadata = new Metadata();
    try {
      const token = typeof this.token === 'function' ? this.token().trim() : this.token;
      if (token) metadata.set('authorization', `Bearer ${token}`);
    } catch {
      // What was thrown may quote the token. The node refuses the call, which ends it in the usual way.
      this.onError?.(new WherryError('INVALID', 'The token function threw, or gave no token.'));
      metadata.set('authorization', 'Bearer none');
    }
    return metadata;
  }

  /** Sends no token. */
  ping(timeoutMs: number): Promise<PingResponse> {
    const options = { deadline: Date.now() + timeoutMs };
    const decode = (bytes: Buffer): PingResponse => PingResponse.decode(bytes);
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(PING, asIs, decode, Buffer.alloc(0), options, (error, pong) => {
        if (!pong) return reject(errorOf(error as StatusObject, this.address));
        this.heard++;
        this.session ??= sessionOf(this.client.getChannel());
        resolve((this.pong = pong));
      });
    });
  }

  /** Calls back when the connection takes no new calls. grpc-js would dial again, unchecked. */
  watch(onLost: (error: WherryError) => void): void {
    this.client.getChannel().watchConnectivityState(connectivityState.READY, Infinity, () => {
      onLost(new WherryError('UNAVAILABLE', `The connection to ${this.address} has closed.`));
    });
  }

  unary(path: string, request: Buffer, signal: AbortSignal, expecting: boolean): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const abort = (): void => call.cancel(signal.reason as WherryError);
      const { client, metadata } = this;
      const sent = client.makeUnaryRequest(path, asIs, asIs, request, metadata, (error, bytes) => {
        signal.removeEventListener('abort', abort);
        this.forget(call);
        if (error?.code === status.UNIMPLEMENTED && this.isFormat1)
          return reject(unknownCall(path));
        if (!bytes) return reject(errorOf(error as StatusObject, this.address));
        this.heard++;
        resolve(bytes);
      });
      const call: Call = {
        expecting,
        cancel(reason) {
          reject(reason);
          sent.cancel();
        },
      };
      this.calls.add(call);
      signal.addEventListener('abort', abort);
    });
  }

  /** Needs a ping to have been answered. */
  stream(path: string, listener: StreamListener): Stream {
    const headers = { ...this.metadata.toHttp2Headers(), ...this.headers, ':path': path };
    const stream: Stream = new Stream(this.address, this.session, headers, {
      onFrame: (frame) => {
        this.heard++;
        listener.onFrame(frame);
      },
      onEnd: (error) => {
        this.forget(stream);
        listener.onEnd(error);
      },
    });
    this.calls.add(stream);
    return stream;
  }

  /** Closes when its calls have ended. */
  retire(): void {
    this.retired = true;
    if (this.calls.size > 0 || this.closed) return;
    this.closed = true;
    this.client.close();
  }

  destroy(reason: WherryError): void {
    this.retire();
    for (const call of this.calls) call.cancel(reason);
  }

  private forget(call: Call): void {
    this.calls.delete(call);
    if (this.retired) this.retire();
  }
}
