#!/usr/bin/env bash
# librdkafka, kcat and kafka-python against a Wherry cluster. Debian's stable librdkafka is too old for
# KIP-848, so they come from its unstable suite, unpacked apart from the system.
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
scripts/unpack-debian.sh "$dir" kcat python3-confluent-kafka python3-kafka
KAFKA_CLIENTS="$dir" npx vitest run --mode ci test/doors/kafka/clients.ci.ts
