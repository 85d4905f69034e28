#!/usr/bin/env bash
# Builds the libFuzzer targets under ASan and UBSan, and runs each from its seeds.
#
#   tests/fuzz/run.sh                                         a short run, with a fixed seed
#   tests/fuzz/run.sh -runs=-1 -seed=0 -max_total_time=600    options go to libFuzzer
#
# An input that fails is saved in build-fuzz/. Give it to build-fuzz/fuzz_NAME to see the failure again.
set -euo pipefail

cd "$(dirname "$0")/../.."
source deploy/lib/packages.sh

install_build_packages
debian_install clang libclang-rt-dev
mkdir -p build-fuzz
read -ra libraries <<<"$(pkg-config --cflags --libs jansson libpq rdkafka yajl yaml-0.1) -lm"

# fuzz NAME RUNS SOURCE...
fuzz() {
    local name=$1 runs=$2 corpus
    shift 2
    clang -std=c11 -D_GNU_SOURCE -I. -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
        -o "build-fuzz/fuzz_$name" "tests/fuzz/fuzz_$name.c" common/{error,list,memory}.c "$@" "${libraries[@]}"
    corpus=$(mktemp -d "build-fuzz/corpus-$name.XXXXXX")
    if ! FUZZ=value "build-fuzz/fuzz_$name" -seed=1 "-runs=$runs" -max_len=4096 -artifact_prefix=build-fuzz/ \
        -timeout=60 "${options[@]}" "$corpus" "tests/fuzz/seeds/$name" 2>"build-fuzz/$name.log"; then
        tail -n 80 "build-fuzz/$name.log" >&2
        return 1
    fi
    rm -r "$corpus"
    echo "fuzz_$name found nothing. $(tail -n 1 "build-fuzz/$name.log")"
}

options=("$@")
fuzz config 20000 common/mistakes.c common/config/*.c tests/unit/config_text.c
fuzz wire 200000 common/buffer.c common/record/{fields,mark,wire}.c
fuzz pgoutput 200000 outbox/capture/pgoutput.c
