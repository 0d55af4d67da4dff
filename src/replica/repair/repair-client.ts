import { Lane, RepairFrame, type Hello } from '#gen/peer';
import { decodeRecords, type Entry, type Position } from '../../storage/index.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { encodeFrame } from '../../transport/frames.js';
import type { Transport } from '../../transport/transport.js';

export interface RepairReply {
  readonly address: string;
  /** Its release knows no repairs, so it may well have what it cannot give. */
  readonly tooOld: boolean;
  readonly entries: Entry[];
  /** What a snapshot from it would be of. Index 0 if that would not help. */
  readonly saved: Position;
}

/** The other nodes of the cluster, as a source of entries and snapshots. */
export class RepairClient {
  readonly #transport: Transport;
  readonly #peerLinks = new Set<PeerLink>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Asks all at once, and waits for the first that has entries. Those that stay silent are left out. */
  async ask(
    cluster: { clusterId: string; addresses: readonly string[] },
    request: RepairFrame.$Properties,
  ): Promise<RepairReply[]> {
    const answers: RepairReply[] = [];
    const askOne = (address: string): Promise<unknown> =>
      new Promise((resolve) => {
        const nothing = { address, entries: [], saved: { index: 0, term: 0 } };
        const peerLink = this.call(address, cluster.clusterId, request, ({ featureLevel }) => {
          if (featureLevel === 0) answers.push({ ...nothing, tooOld: true });
        });
        peerLink.onClose = resolve;
        peerLink.onFrame = ({ frame: { repair }, payload }) => {
          const entries = repair ? intactRecords(payload) : undefined;
          if (repair && entries) {
            const saved = { index: repair.savedIndex, term: repair.savedTerm };
            answers.push({ address, tooOld: false, entries, saved });
          }
          if (entries?.length) this.hangUp();
          else peerLink.close();
        };
      });
    await Promise.all(cluster.addresses.map(askOne));
    this.hangUp();
    return answers;
  }

  /** Sends the request once the other end has shown that it is of this cluster. */
  call(
    address: string,
    clusterId: string,
    request: RepairFrame.$Properties,
    onHello?: (hello: Hello) => void,
  ): PeerLink {
    const peerLink = this.#transport.dial(address, Lane.LANE_REPAIR);
    this.#peerLinks.add(peerLink);
    peerLink.onHello = (hello) => {
      if (hello.clusterId !== clusterId) return peerLink.close('it is not in this cluster');
      onHello?.(hello);
      peerLink.send(encodeFrame({ repair: new RepairFrame(request) }));
    };
    return peerLink;
  }

  hangUp(): void {
    const peerLinks = [...this.#peerLinks];
    this.#peerLinks.clear();
    for (const peerLink of peerLinks) peerLink.close();
  }
}

function intactRecords(payload: Buffer): Entry[] | undefined {
  try {
    return decodeRecords(payload);
  } catch {
    return undefined;
  }
}
