#!/bin/bash
# Hostile input and load beside a well-behaved client. Each node's peak resident memory must stay under 512 MiB.
set -euo pipefail

npx vitest run --mode ci test/net
