import { RepairFrame } from '#gen/peer';
import { messageOf } from '../../model/errors.js';
import { encodeRecords, type Entry, type Storage } from '../../storage/index.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { encodeFrame } from '../../transport/frames.js';
import { SnapshotStream } from '../snapshot/stream.js';

export const REQUEST_ENTRIES_MAX = 1024;
const ANSWER_BYTES = 4 * 1024 * 1024;

/** Answers one request on the repair lane. It needs only the files: no leader, and no driver. */
export function serveRepair(peerLink: PeerLink, storage: Storage): void {
  const fail = (error: unknown): void => peerLink.close(messageOf(error));
  peerLink.onFrame = ({ frame: { repair } }) => {
    try {
      if (!repair) return peerLink.close('it is no request for a repair');
      if (repair.indexes.length > 0) return peerLink.send(answerTo(repair, storage));
      const snapshot = storage.openSnapshot();
      new SnapshotStream(peerLink, snapshot, () => snapshot.close()).sendDifference().catch(fail);
    } catch (error) {
      fail(error);
    }
  };
}

function answerTo(request: RepairFrame, storage: Storage): Buffer[] {
  const { savedIndex, savedTerm, indexes, terms } = request;
  // All up to the caller's checkpoint is committed, so a log that has that entry has the same ones.
  const agrees = storage.saved.index >= savedIndex || storage.termAt(savedIndex) === savedTerm;
  const entries: Entry[] = [];
  let bytes = 0;
  let isWhole = !storage.incomplete;
  for (const [at, index] of indexes.slice(0, REQUEST_ENTRIES_MAX).entries()) {
    const copy = storage.copyOf(index);
    if (copy === 'lost') isWhole = false;
    if (typeof copy === 'string') continue;
    if (terms.length > 0 ? copy.term !== terms[at] : !agrees) continue;
    bytes += copy.data.length;
    if (bytes > ANSWER_BYTES && entries.length > 0) break;
    entries.push(copy);
  }
  const { index, term } = storage.saved;
  const repair = new RepairFrame(isWhole ? { savedIndex: index, savedTerm: term } : {});
  return encodeFrame({ repair }, encodeRecords(entries));
}
