#!/usr/bin/env bash
# Runs the table service of Azurite, Microsoft's emulator of Azure Storage, in the foreground, on loopback, until SIGTERM.
set -euo pipefail

AZURITE_VERSION=3.35.0

if (($# < 2)) || [[ ! $2 =~ ^[0-9]+$ ]]; then
    echo "usage: $0 DIR PORT [AZURITE_OPTION...]" >&2
    echo "Data is kept in DIR; start again with the same DIR to continue. AZURITE_ACCOUNTS=NAME:KEY sets the account." >&2
    exit 2
fi
# shellcheck source=deploy/lib/packages.sh
source "$(dirname "$0")/lib/packages.sh"

mkdir -p "$1"
modules=$(npm_package "azurite@$AZURITE_VERSION")
exec "$modules/.bin/azurite-table" --disableTelemetry --silent --location "$1" --tableHost 127.0.0.1 --tablePort "$2" "${@:3}"
