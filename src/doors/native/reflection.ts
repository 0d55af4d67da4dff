import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Server } from '@grpc/grpc-js';
import type { MessageTypeDefinition } from '@grpc/proto-loader';
import type * as reflection from '@grpc/reflection';
import protobuf from 'protobufjs/minimal.js';
import { addLazily, type ServiceHost } from './lazy-service.js';

export function addReflection(server: Server): void {
  const kinds = {
    '/grpc.reflection.v1.ServerReflection/ServerReflectionInfo': 'bidi',
    '/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo': 'bidi',
  };
  addLazily(server, kinds, load);
}

/** Serves buf's descriptors as they are: proto-loader would rebuild them, and not faithfully. */
function load(server: ServiceHost): void {
  const require = createRequire(import.meta.url);
  const { ReflectionService }: typeof reflection = require('@grpc/reflection');
  const generated = pathToFileURL(require.resolve('#gen/api'));
  const reader = protobuf.Reader.create(readFileSync(new URL('api.binpb', generated)));
  const fileDescriptorProtos: Buffer[] = [];
  // A FileDescriptorSet has one field, which is repeated for each file.
  while (reader.pos < reader.len) {
    reader.uint32();
    fileDescriptorProtos.push(Buffer.from(reader.bytes()));
  }
  const files = { fileDescriptorProtos } as MessageTypeDefinition<object, object>;
  new ReflectionService({ files }).addToServer(server);
}
