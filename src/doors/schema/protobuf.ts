import protobuf, { type Field, type Namespace, type Type } from 'protobufjs';
import protojson from 'protobufjs/ext/protojson.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import type { CompiledSchema } from './compiled.js';

function topLevelTypes(namespace: Namespace): Type[] {
  return namespace.nestedArray.flatMap((nested) => {
    if (nested instanceof protobuf.Type) return [nested];
    return nested instanceof protobuf.Namespace ? topLevelTypes(nested) : [];
  });
}

function parse(definition: string): Type {
  // trim() also drops a byte-order mark.
  const { root, imports, weakImports } = protobuf.parse(definition.trim(), { keepCase: true });
  if (imports?.length || weakImports?.length) throw new Error('imports are not supported');
  const [type, ...others] = topLevelTypes(root);
  if (!type || others.length > 0) throw new Error('it must have exactly one top-level message');
  root.resolveAll();
  return type;
}

function shapeOf(field: Field): string {
  const key = field instanceof protobuf.MapField ? field.keyType : '';
  const type = field.resolvedType?.name ?? field.type;
  return [field.name, field.required, field.repeated, key, type].join();
}

/** A revision may add or remove fields that are not required, and may change none. */
function checkSameFields(left: Type, right: Type, checked: Set<Type>): void {
  if (checked.has(left)) return;
  checked.add(left);
  for (const field of left.fieldsArray) {
    const other = right.fieldsById[field.id];
    if (!other) {
      if (field.required) throw new Error(`required field ${field.name} is added or removed`);
    } else if (shapeOf(field) !== shapeOf(other)) {
      throw new Error(`field number ${field.id} of ${left.name} has changed`);
    } else if (
      field.resolvedType instanceof protobuf.Type &&
      other.resolvedType instanceof protobuf.Type
    ) {
      checkSameFields(field.resolvedType, other.resolvedType, checked);
    }
  }
}

export function compile(definition: string): CompiledSchema {
  const type = parse(definition);
  return {
    checkBinary: (data) => void decodeRequest(type, data),
    checkJson(text) {
      // Parsing lets a required field be absent, and the copy keeps defaults from standing in for it.
      const problem = type.verify({ ...protojson.fromJsonString(type, text) });
      if (problem) throw new Error(problem);
    },
    checkCompatible(otherDefinition) {
      const other = parse(otherDefinition);
      checkSameFields(type, other, new Set());
      checkSameFields(other, type, new Set());
    },
  };
}
