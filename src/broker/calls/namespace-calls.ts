import { Namespace } from '#gen/api';
import { Document } from '#gen/state';
import type {
  QueueBroker,
  Change,
  DocumentRef,
  ListOptions,
  Page,
  ReadOptions,
} from '../../model/broker.js';
import { checkLimits, checkWhole, invalid, tooLarge } from '../../model/checks.js';
import { needsUpgrade } from '../../model/feature-level.js';
import { LIMIT_NAMES, LIMITS } from '../../model/limits.js';
import { checkNamespace, DEFAULT_NAMESPACE } from '../../model/names.js';
import { findDocument, readDocument } from '../../state/catalog/documents.js';
import { completeRef } from '../settings.js';
import { namespacesOf } from '../views.js';

import { MessageCalls } from './message-calls.js';

/** A connection's calls on namespaces, and on the documents that doors keep in them. */
export abstract class NamespaceCalls extends MessageCalls {
  listNamespaces(): Promise<Namespace[]> {
    return this.lookUp({}, () => namespacesOf(this.sequencer.core));
  }

  async setNamespace(namespace: Namespace): Promise<void> {
    const { name: given, maxBytes, keepMaxBytes, limits, keepLimits } = namespace;
    const name = given || DEFAULT_NAMESPACE;
    const { core } = this.sequencer;
    checkNamespace(name);
    checkWhole('maxBytes', maxBytes, 0, Number.MAX_SAFE_INTEGER);
    if (limits) checkLimits(limits);
    const unknown = keepLimits.find((each) => !LIMIT_NAMES.some((known) => known === each));
    if (unknown !== undefined)
      throw invalid('keepLimits', `each is one of ${LIMIT_NAMES.join(', ')}`);
    if (!core.isLevel1)
      return this.sequencer.run(
        'setQuota',
        new Namespace({
          name,
          maxBytes,
          keepMaxBytes,
          limits,
          keepLimits: [...new Set(keepLimits)],
        }),
      );
    if (Object.values(limits ?? {}).some(Boolean)) throw needsUpgrade('limits');
    if (!keepMaxBytes) await this.sequencer.run('setQuota', new Namespace({ name, maxBytes }));
  }

  async getDocument(document: DocumentRef, options?: ReadOptions): Promise<Uint8Array | undefined> {
    const ref = completeDocument(document);
    const cached = options?.cached
      ? readDocument(this.sequencer.core.state.catalog, ref)
      : undefined;
    return cached ?? this.lookUp({}, ({ catalog }) => readDocument(catalog, ref));
  }

  listDocuments(namespace: string, kind: string, options?: ListOptions): Promise<Page<string>> {
    return this.list(
      namespace,
      options,
      (space) => space.documents.get(kind),
      ({ name }) => name,
    );
  }

  async changeDocument(
    document: DocumentRef,
    change: Change<Uint8Array | undefined>,
    { revokes }: Parameters<QueueBroker['changeDocument']>[2] = {},
  ): Promise<Uint8Array | undefined> {
    const ref = completeDocument(document);
    const authority = this.sequencer.authority();
    for (;;) {
      const { version, current } = await this.lookUp({}, ({ catalog }) => ({
        version: findDocument(catalog, ref)?.version,
        current: readDocument(catalog, ref),
      }));
      const data = change(current);
      if (data && data.length > LIMITS.documentBytes)
        throw tooLarge('data', `The ${ref.kind}`, data.length, LIMITS.documentBytes);
      if (data === current) return data;
      if (data && data.length > (current?.length ?? 0)) this.disk.check(data.length, !current);
      const command = new Document({ ...ref, version, data });
      if (revokes && !this.sequencer.core.isLevel1) command.revokes = [...revokes()];
      if (await this.sequencer.run('putDocument', command, authority)) return data;
    }
  }
}

function completeDocument(document: DocumentRef): DocumentRef {
  if (!/^[\w.-]{1,64}$/.test(document.kind))
    throw invalid('kind', 'a kind of document is a short dotted word');
  return { ...completeRef(document.kind, document), kind: document.kind };
}
