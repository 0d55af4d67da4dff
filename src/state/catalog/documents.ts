import { Document } from '#gen/state';
import type { DocumentRef } from '../../model/broker.js';
import { LIMITS } from '../../model/limits.js';
import { revoke } from '../revocations.js';
import { ROW } from '../row-keys.js';
import type { State } from '../state.js';
import { type Catalog, checkRoom } from './catalog.js';
import { NameMap } from './name-map.js';
import { checkDocumentRoom } from './room.js';

/** Its name and version, without its data. */
export function findDocument(
  catalog: Catalog,
  { namespace, kind, name }: DocumentRef,
): Document | undefined {
  return catalog.namespaces.get(namespace)?.documents.get(kind)?.get(name);
}

export function readDocument(catalog: Catalog, ref: DocumentRef): Uint8Array | undefined {
  const bytes = catalog.read(ROW.documentData + keyOf(ref));
  return bytes && Document.decode(bytes).data!;
}

export function listDocument(catalog: Catalog, listing: Document): void {
  const space = catalog.space(listing.namespace);
  const ofKind = space.documents.get(listing.kind) ?? new NameMap<Document>();
  if (!ofKind.has(listing.name)) space.documentCount++;
  space.documents.set(listing.kind, ofKind.set(listing.name, listing));
}

/** False if the document is no longer at the version that the change was made from. */
export function putDocument(
  state: State,
  { namespace, kind, name, version, data, revokes }: Document,
): boolean {
  const { catalog } = state;
  const listing = new Document({ namespace, kind, name });
  const current = findDocument(catalog, listing);
  if ((current?.version ?? 0) !== version) return false;
  const key = keyOf(listing);
  const bytesOf = (): number => {
    const row = catalog.read(ROW.documentData + key);
    return row ? key.length + row.length : 0;
  };
  const replacedBytes = current ? bytesOf() : 0;
  if (data !== null) {
    checkDocumentRoom(state, namespace, key.length + data.length, replacedBytes);
    const count = catalog.namespaces.get(namespace)?.documentCount ?? 0;
    if (!current)
      checkRoom(count, LIMITS.documentsPerNamespace, `Namespace "${namespace}"`, 'documents');
    listDocument(catalog, listing);
    listing.version = state.newId();
    catalog.save(ROW.documentName + key, Document, listing);
    catalog.save(ROW.documentData + key, Document, new Document({ data }));
    catalog.space(namespace).documentBytes += bytesOf() - replacedBytes;
  } else if (current) {
    const space = catalog.space(namespace);
    space.documents.get(kind)?.delete(name);
    space.documentCount--;
    space.documentBytes -= replacedBytes;
    catalog.forgetIfEmpty(namespace);
    catalog.erase(ROW.documentName + key);
    catalog.erase(ROW.documentData + key);
  }
  if (revokes.length > 0) revoke(state, revokes);
  state.observer?.documentChanged(listing);
  return true;
}

function keyOf({ namespace, kind, name }: DocumentRef): string {
  return `${namespace}/${kind}/${name}`;
}
