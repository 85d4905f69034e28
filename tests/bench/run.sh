#!/usr/bin/env bash
# Installs what is missing, builds, and runs the benchmark; see --help. Set OUTDEX to measure another binary.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
# shellcheck source=deploy/lib/packages.sh
source "$root/deploy/lib/packages.sh"

[[ -n ${PG_BIN:-} ]] || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || debian_install postgresql
debian_install python3 python3-psycopg2 python3-confluent-kafka python3-pytest python3-yaml time

if [[ -z ${OUTDEX:-} && " $* " != *" --help "* && " $* " != *" --report "* ]]; then
    install_build_packages
    # A folder of its own, since build/ may be set up with sanitizers.
    [[ -f $root/build-bench/build.ninja ]] || meson setup "$root/build-bench" "$root" >&2
    ninja -C "$root/build-bench" outdex >&2
    export OUTDEX=$root/build-bench/outdex
fi

# Debian's own Python is the one that sees Debian's modules.
PYTHONPATH=$root/tests exec /usr/bin/python3 -m bench "$@"
