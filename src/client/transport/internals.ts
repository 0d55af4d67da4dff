// All that the SDK takes from grpc-js beyond its public interface.
import type { ClientHttp2Session } from 'node:http2';
import { type ChannelInterface, type experimental, Metadata } from '@grpc/grpc-js';

interface Insides {
  readonly internalChannel?: { readonly currentPicker?: experimental.Picker };
}

/** The connection that the channel has now, if any. Streams share it, as another might reach another node. */
export function sessionOf(channel: ChannelInterface): ClientHttp2Session | undefined {
  const picker = (channel as Insides).internalChannel?.currentPicker;
  const { subchannel } = picker?.pick({ metadata: new Metadata(), extraPickInfo: {} }) ?? {};
  const real = subchannel?.getRealSubchannel() as
    | { readonly transport?: { readonly session?: ClientHttp2Session } }
    | undefined;
  return real?.transport?.session;
}
