#!/usr/bin/env bash
# The image, the chart, the Compose file, the dashboards and the alerts: see docs/operations.md.
# With the argument api-server, it installs the chart on a kube-apiserver instead, which is slow.
# With upgrade, it takes the pods of release 0.1's chart to this one.
set -euo pipefail
work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir "$work/bin" "$work/image"

# conda-forge has the Kubernetes tools for x64 only, so elsewhere they are emulated.
emulator=()
[ "$(uname -m)" = x86_64 ] || emulator=(qemu-user-static libc6-amd64-cross)
micromamba create -q -y -p "$work/conda" --platform linux-64 -c conda-forge \
  kubernetes-helm kubernetes-client kubernetes-server docker-compose >/dev/null &
conda=$!
apt-get install -y -qq --no-install-recommends buildah iproute2 "${emulator[@]}" >/dev/null
# Unpacked, so that no service starts.
(cd "$work" && apt-get download -qq prometheus etcd-server && for deb in *.deb; do dpkg -x "$deb" debian; done)
wait $conda
for tool in helm kubectl kube-apiserver docker-compose; do
  printf '#!/bin/sh\nexec %s %s "$@"\n' "${emulator:+qemu-x86_64-static -L /usr/x86_64-linux-gnu}" \
    "$work/conda/bin/$tool" >"$work/bin/$tool"
  chmod +x "$work/bin/$tool"
done
export PATH=$work/bin:$work/debian/usr/bin:$PATH IMAGE_DIR=$work/image

# Each test file gets a network, a hosts file and mounts of its own.
isolated() {
  unshare -n -m sh -ec '
    ip link set lo up
    mount -t tmpfs tmpfs /run
    echo "127.0.0.1 localhost" >/run/hosts && mount --bind /run/hosts /etc/hosts
    echo "hosts: files" >/run/nsswitch.conf && mount --bind /run/nsswitch.conf /etc/nsswitch.conf
    exec npx vitest run --mode ci "test/deploy/$1.ci.ts"' sh "$1"
}

# Debian's Node stands in for the base image's.
build_image() { scripts/with-debian-node.sh bash test/deploy/build-image.sh "$IMAGE_DIR"; }

if [ "${1:-}" = api-server ]; then
  isolated api-server
  exit
fi

if [ "${1:-}" = upgrade ]; then
  build_image
  isolated upgrade
  exit
fi

(helm lint --strict deploy/helm/wherry && isolated alerts) &
static=$!
build_image
isolated compose &
compose=$!
isolated release
wait $compose
wait $static
