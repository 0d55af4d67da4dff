import type { Broker } from '../../model/broker.js';
import type { WherryError } from '../../model/errors.js';
import { hasCode } from '../../model/errors.js';
import type { Door, DoorContext } from '../../net/door.js';
import { readBody } from '../../net/http/request-body.js';
import { handlerOf, linkHandlerOf } from './actions.js';
import { DEFAULT_REGION } from './addresses.js';
import { AwsError } from './errors.js';
import { AWS_LIMITS } from './limits.js';
import { authenticate } from './wire/authenticate.js';
import { Exchange, isAwsRequest } from './wire/exchange.js';
import { HangUps } from './wire/hang-ups.js';
import { NO_BYTES } from '../../model/bytes.js';
import { respond } from '../../net/http/server.js';
import { PUSH_FORMAT } from './sns/http/endpoint.js';
import { createPushFormat } from './sns/http/push-format.js';
import { keyIdIn, Signer } from './sns/http/signer.js';

/** Amazon SQS, and SNS topics that fan out to its queues. */
export function createSqsDoor({ gateway, system, logger, node }: DoorContext): Door {
  const signer = new Signer(system);
  const hangUps = new HangUps();
  const underWay = new Map<Exchange, Promise<void>>();
  let isClosing = false;

  async function serve(exchange: Exchange): Promise<void> {
    let broker: Broker | undefined;
    try {
      const body = await readBody(exchange.request, AWS_LIMITS.requestBytes).catch(refuseBody);
      if (isClosing) throw new AwsError('ServiceUnavailable', 'This node is stopping.');
      // Before decoding, so that a stranger's request is never parsed.
      const { isEndpointLink } = exchange;
      if (!isEndpointLink) broker = await authenticate(gateway, exchange, body);
      const params = exchange.decode(isEndpointLink ? NO_BYTES : body);
      const { service, action, origin, path, signature, traceHeader } = exchange;
      const region = signature?.region || DEFAULT_REGION;
      const signal = (): AbortSignal => hangUps.signalOf(exchange.request.socket);
      const call = {
        service,
        params,
        broker: broker ?? system,
        system,
        signer,
        isEncrypted: node.isEncrypted,
        origin,
        path,
        region,
        traceHeader,
        signal,
      };
      exchange.succeed(await (broker ? handlerOf(service, action) : linkHandlerOf(action))(call));
    } catch (error) {
      const failure = AwsError.from(error);
      if (failure.shape === 'InternalFailure') {
        logger.error({ err: error, action: exchange.action }, 'An SQS or SNS request failed');
      }
      // A client that has too many connections or long polls would keep this one open, idle.
      if (hasCode(error, 'REFUSED') && ['pull', 'connection'].includes(error.resource))
        exchange.isLast = true;
      exchange.fail(failure);
    } finally {
      underWay.delete(exchange);
      void broker?.close();
    }
  }

  return {
    pushFormats: { [PUSH_FORMAT]: createPushFormat(system, signer) },
    handleHttp(request, response) {
      const keyId = request.method === 'GET' && keyIdIn(request.url ?? '');
      if (keyId) {
        signer.certificate(keyId).then(
          (pem) => respond(response, pem ? 200 : 404, pem ?? 'There is no such certificate.\n'),
          () => respond(response, 503, 'The cluster cannot be reached. Try again.\n'),
        );
        return true;
      }
      if (!isAwsRequest(request)) return false;
      const exchange = new Exchange(request, response);
      exchange.isLast = isClosing;
      underWay.set(exchange, serve(exchange));
      return true;
    },

    async close() {
      isClosing = true;
      const finishing: Promise<void>[] = [];
      for (const [exchange, served] of underWay) {
        exchange.isLast = true;
        hangUps.abort(exchange.request.socket);
        // A client that is still sending could hold the node up for as long as it liked.
        if (exchange.request.complete) finishing.push(served);
      }
      await Promise.all(finishing);
    },
  };
}

function refuseBody({ code, message }: WherryError): never {
  throw new AwsError(
    code === 'TOO_LARGE' ? 'RequestEntityTooLarge' : 'SerializationException',
    message,
  );
}
