#!/usr/bin/env bash
# Runs the table service of Azurite, Microsoft's emulator of Azure Storage, in the foreground, on loopback, until SIGTERM.
set -euo pipefail

if (($# < 2)) || [[ ! $2 =~ ^[0-9]+$ ]]; then
    echo "usage: $0 DIR PORT [AZURITE_OPTION...]" >&2
    echo "Data is kept in DIR; start again with the same DIR to continue. AZURITE_ACCOUNTS=NAME:KEY sets the account." >&2
    exit 2
fi
# shellcheck source=deploy/lib/packages.sh
source "$(dirname "$0")/lib/packages.sh"

mkdir -p "$1"
program=$(azurite)
# Azurite saves its data on SIGINT. On SIGTERM it would lose the last five seconds.
exec node --eval 'process.once("SIGTERM", () => process.kill(process.pid, "SIGINT")); require(process.argv[1])' \
    "$program" --disableTelemetry --silent --location "$1" --tableHost 127.0.0.1 --tablePort "$2" "${@:3}"
