#!/usr/bin/env bash
# Debian's pika, stomp.py and Celery against a Wherry cluster.
apt-get install -y -qq --no-install-recommends python3-pika python3-stomp python3-celery >/dev/null
npx vitest run --mode ci test/doors/rabbit/clients.ci.ts
