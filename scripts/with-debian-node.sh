#!/usr/bin/env bash
# Usage: with-debian-node.sh COMMAND...
# Runs a command, such as "npm test", with the Node of Debian's unstable suite first on its PATH and
# with mounts of its own. It needs Debian and root.
set -euo pipefail
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
"$(dirname "$0")/unpack-debian.sh" "$root" nodejs patchelf
chmod 755 "$root"

# The program itself names its loader and libraries, so that process.execPath starts it too. Unlike a
# RUNPATH, an RPATH also serves the addons that it loads.
libraries=$root/usr/lib/$(uname -m)-linux-gnu
loader=$(echo "$libraries"/ld-linux*)
"$loader" --library-path "$libraries" "$root/usr/bin/patchelf" --output "$root/node" \
  --set-interpreter "$loader" --force-rpath --set-rpath "$libraries" "$root/usr/bin/node"

# Debian's build reads some of Node's own modules from this path.
modules=/usr/share/nodejs
mkdir -p $modules
PATH=$root:$PATH unshare -m sh -ec '
  mount -t overlay -o "lowerdir=$1$2:$2" overlay "$2"
  shift 2
  echo "On Node $(node --version)" >&2
  exec "$@"' sh "$root" $modules "$@"
