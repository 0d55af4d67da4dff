#!/bin/sh
//usr/bin/env true; exec node --initial-old-space-size=96 --heap-growing-percent=60 --max-semi-space-size=8 --v8-pool-size=1 --no-parallel-scavenge --no-concurrent-array-buffer-sweeping $(node -v | sed -n 's/^v20\..*/--interrupt-budget=16384/p') "$0" "$@"
// To the shell that is a command, which works where env cannot pass flags on. See runtime-flags.ts.

import '#command';
