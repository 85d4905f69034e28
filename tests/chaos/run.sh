#!/usr/bin/env bash
# Runs the chaos command on $OUTDEX (default: build/outdex). tests/run.sh installs what it needs and builds that.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
# shellcheck source=deploy/lib/packages.sh
source "$root/deploy/lib/packages.sh"

PYTHONPATH=$root/tests:$(azure_client) exec /usr/bin/python3 -m chaos "$@"
