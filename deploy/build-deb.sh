#!/usr/bin/env bash
# Builds outdex_VERSION_ARCH.deb from the files that git tracks, and puts it in DIR (default: build-deb).
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
# shellcheck source=deploy/lib/packages.sh
source "$root/deploy/lib/packages.sh"

if (($# > 1)) || [[ ${1:-} == -* ]]; then
    echo "usage: $0 [DIR]" >&2
    exit 2
fi
output=$(realpath -m "${1:-$root/build-deb}")
install_build_packages
debian_install check debhelper git lowdown

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/outdex" "$output"
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$scratch/outdex" -x
cd "$scratch/outdex"
mv deploy/debian debian

# The version is stated once, in meson.build, and the licence once, in LICENSE.
version=$(meson introspect --projectinfo meson.build | python3 -c 'import json, sys; print(json.load(sys.stdin)["version"])')
cat >debian/changelog <<CHANGELOG
outdex ($version) unstable; urgency=medium

  * Built from commit $(git -C "$root" rev-parse --short HEAD).

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(git -C "$root" log -1 --format=%cD)
CHANGELOG
cp LICENSE debian/copyright

dpkg-buildpackage --build=binary --no-sign >&2
cp ../outdex_*.deb "$output"
echo "$output/$(basename ../outdex_*.deb)"
