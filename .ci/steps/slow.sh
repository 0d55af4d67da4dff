#!/usr/bin/env bash
# The tests that `npm test` leaves out for their time alone.
npm run test:slow -- --maxWorkers=2
