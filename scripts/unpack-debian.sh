#!/usr/bin/env bash
# Usage: unpack-debian.sh DIR PACKAGE...
# Unpacks packages of Debian's unstable suite into DIR, with all that they need down to the C library.
# It installs nothing on the system.
set -euo pipefail
root=$1
shift
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
chmod 755 "$dir"
mkdir -p "$dir"/{lists/partial,cache/archives/partial}
touch "$dir/status"
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?run apt-get update} sid main" >"$dir/sources.list"
apart=(-qq -o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$dir/cache"
  -o "Dir::State::Lists=$dir/lists" -o "Dir::State::status=$dir/status" -o Acquire::Languages=none)
# These lists are its own, so it need not wait for CI's lock on the system's.
command apt-get "${apart[@]}" update
command apt-get "${apart[@]}" install -y --download-only --no-install-recommends "$@"
for package in "$dir"/cache/archives/*.deb; do dpkg -x "$package" "$root"; done
