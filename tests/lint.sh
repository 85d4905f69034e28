#!/usr/bin/env bash
# Checks the layout and the lint of every C, Python and shell file. `clang-format -i FILE` mends the layout of C.
set -euo pipefail

cd "$(dirname "$0")/.."
source deploy/lib/packages.sh
source deploy/lib/build.sh

debian_install git check clang-format clang-tidy flake8 shellcheck
build=${OUTDEX_BUILD:-build}
[[ -f $build/compile_commands.json ]] || build_outdex . "$build"

# each PATTERN... prints the project's matching files, for xargs -0.
each() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

status=0
each '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror || status=1
each '*.py' | xargs -0 flake8 || status=1
each '*.sh' '*.bash' .ci/run | xargs -0 shellcheck || status=1
each '*.c' | xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p "$build" --extra-arg=-fno-caret-diagnostics || status=1
exit "$status"
