import { checkName, checkNamespace, type Ref } from '../../model/names.js';
import { invalid, quoted } from './errors.js';

export type Collection = 'topics' | 'subscriptions' | 'snapshots' | 'schemas';

export const DELETED_TOPIC = '_deleted-topic_';
export const DELETED_SCHEMA = '_deleted-schema_';

const RESOURCE_NAME = /^projects\/([^/]+)\/([a-z]+)\/(.+)$/s;
const GOOGLE_ID = /^(?!goog)[A-Za-z][\w.~+%-]{2,254}$/;

export function formatName(collection: Collection, { namespace, name }: Ref): string {
  return `projects/${namespace}/${collection}/${name}`;
}

/** Takes any name of the model, so that what other doors made can be reached. */
export function parseName(collection: Collection, fullName: string): Ref {
  const [, namespace, found, name] = RESOURCE_NAME.exec(fullName) ?? [];
  if (namespace === undefined || found !== collection || name === undefined) {
    throw invalid(
      `Invalid resource name ${quoted(fullName)}: expected projects/{project}/${collection}/{id}.`,
    );
  }
  checkNamespace(namespace);
  checkName(collection.slice(0, -1), name);
  return { namespace, name };
}

/** What is created here must have a name that Google would take. */
export function parseNewName(collection: Collection, fullName: string): Ref {
  const ref = parseName(collection, fullName);
  if (!GOOGLE_ID.test(ref.name)) {
    throw invalid(
      `Invalid resource name ${quoted(ref.name)}: an ID has 3 to 255 letters, digits and - _ . ~ + %, starts with a letter, and does not start with "goog".`,
    );
  }
  return ref;
}

export function parseProject(project: string): string {
  const [, namespace] = /^projects\/([^/]+)$/.exec(project) ?? [];
  if (namespace === undefined) {
    throw invalid(`Invalid project ${quoted(project)}: expected projects/{project}.`);
  }
  checkNamespace(namespace);
  return namespace;
}

export function collectionOf(fullName: string): string | undefined {
  return RESOURCE_NAME.exec(fullName)?.[2];
}
