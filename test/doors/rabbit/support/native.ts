import { onTestFinished } from 'vitest';
import { connect } from '../../../../src/client/index.js';

/** An SDK client that closes with the test. */
export async function openNative(address: string, namespace?: string) {
  const broker = await connect(address, { namespace });
  onTestFinished(() => broker.close());
  return broker;
}
