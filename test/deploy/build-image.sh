#!/usr/bin/env bash
# Builds deploy/Dockerfile on a base made of this machine's programs, pulling nothing.
# Run it through scripts/with-debian-node.sh. Leaves in $1 the image's files (root) and its settings (image.json).
set -euo pipefail
out=$1
buildah() { command buildah --root "$out/storage" --runroot "$out/run" "$@"; }

base=$out/base
mkdir -p "$base"/{usr/{bin,lib,lib64,local/bin,share},etc,root,tmp}
chmod 1777 "$base/tmp"
ln -s usr/bin usr/lib usr/lib64 "$base"
for name in node sh env tar gzip cp ln chmod install getent head tail tr ls rm date xargs sleep prometheus; do
  program=$(command -v "$name")
  cp -L "$program" "$base/usr/bin"
  for library in $(ldd "$program" | grep -o '/[^ ]*'); do install -D "$library" "$base$library"; done
done
# LevelDB's prebuilt binary asks for parts of an older C library.
libraries=$(dirname "$(ldd "$(command -v node)" | grep -o '/[^ ]*/libc\.so\.6')")
cp "$libraries"/lib{pthread.so.0,dl.so.2,rt.so.1} "$base$libraries"
cp -r /usr/share/nodejs "$base/usr/share"
cp -r "$(dirname "$(realpath "$(command -v npm)")")/.." "$base/usr/lib/npm"
ln -s ../lib/npm/bin/npm-cli.js "$base/usr/bin/npm"

container=$(buildah from scratch)
buildah add -q "$container" "$base" / >/dev/null
buildah config --env PATH=/usr/local/bin:/usr/bin --env HOME=/root "$container"
buildah commit -q --rm "$container" base >/dev/null

# npm works from this machine's cache and settings, which "npm ci" has filled.
mounts=(-v "$(npm config get cache):/root/.npm" -v /etc/ssl/certs:/etc/ssl/certs:ro)
printf 'registry=%s\ncafile=/etc/ssl/certs/ca-certificates.crt\nprefer-offline=true\n' \
  "$(npm config get registry)" >"$out/npmrc"
buildah bud --isolation chroot --pull-never "${mounts[@]}" -v "$out/npmrc:/root/.npmrc:ro" \
  --build-arg BASE=localhost/base -f deploy/Dockerfile -t wherry .

buildah inspect --type image wherry >"$out/image.json"
container=$(buildah from --pull-never wherry)
cp -a "$(buildah mount "$container")" "$out/root"
buildah rm "$container" >/dev/null
