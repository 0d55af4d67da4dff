#!/bin/bash
# A cluster in which one node's file system fills.
set -euo pipefail

npx vitest run --mode ci test/replica
