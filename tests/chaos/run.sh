#!/usr/bin/env bash
# Runs the chaos command on $OUTDEX (default: build/outdex). tests/run.sh installs what it needs and builds that.
set -euo pipefail

PYTHONPATH=$(realpath "$(dirname "$0")/..") exec /usr/bin/python3 -m chaos "$@"
