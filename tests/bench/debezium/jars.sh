#!/usr/bin/env bash
# Prints a cached folder that holds the jars of pom.xml. maven_jars will not do, since the sink needs exclusions.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
# shellcheck source=deploy/lib/packages.sh
source "$here/../../../deploy/lib/packages.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/outdex
folder=$cache/debezium-$(sha256sum <"$here/pom.xml" | cut -c1-12)
command -v java >/dev/null || debian_install default-jre-headless
if [[ ! -d $folder ]]; then
    command -v mvn >/dev/null || debian_install maven
    mkdir -p "$cache"
    scratch=$(mktemp -d "$cache/fetch.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    echo "Fetching Debezium and Kafka Connect with Maven into $folder" >&2
    mvn -B -q -f "$here/pom.xml" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$scratch/jars" >&2
    mv -T "$scratch/jars" "$folder"
fi
echo "$folder"
