#!/usr/bin/env bash
# The AMQP and STOMP scenarios against a real RabbitMQ, to show that they ask what it does.
# Without RABBITMQ_SBIN and ERLANG_BIN it uses Debian's, unpacked so that no service starts.
if [ -z "${RABBITMQ_SBIN:-}" ]; then
  root=$(mktemp -d)
  trap 'rm -rf "$root"' EXIT
  mkdir -p "$root/debs/partial"
  apt-get install -y -qq --no-install-recommends libncurses6 libsystemd0 openssl >/dev/null
  apt-get install -y -qq --no-install-recommends --download-only -o Dir::Cache::archives="$root/debs" \
    -o Dir::State::status=/dev/null rabbitmq-server >/dev/null
  for package in "$root"/debs/{erlang,rabbitmq}*.deb; do dpkg -x "$package" "$root"; done
  export ERLANG_BIN=$root/usr/lib/erlang/bin
  sed -i "s#/usr/lib/erlang#$root&#" "$ERLANG_BIN/erl"
  RABBITMQ_SBIN=$(echo "$root"/usr/lib/rabbitmq/lib/*/sbin)
  export RABBITMQ_SBIN
fi
npx vitest run --mode ci test/doors/rabbit/rabbitmq.ci.ts
