#!/usr/bin/env bash
# The other steps run on the system's Node. This runs what leans most on Node itself on the image's release:
# its flags, HTTP/2, TLS, the native addons and the stored formats.
scripts/with-debian-node.sh npx vitest run --maxWorkers=2 \
  test/cli/launch test/net/grpc-reader test/client/{consumers,trust} test/transport \
  test/doors/kafka/units test/storage/real-disk test/state/golden
