#!/usr/bin/env bash
# Debian's boto3 and AWS CLI against a follower.
set -euo pipefail

apt-get install -y -qq --no-install-recommends python3-boto3 awscli >/dev/null
npx vitest run --mode ci test/doors/sqs
