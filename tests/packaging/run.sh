#!/usr/bin/env bash
# Installs the last commit in both ways, tries each with its checkout gone, and checks the files in deploy/.
# Arguments go to pytest.
set -euo pipefail

cd "$(dirname "$0")/../.."
source deploy/lib/packages.sh
source deploy/lib/servers.sh

KUBERNETES_VALIDATE=kubernetes-validate==1.37.0

install_build_packages
install_postgres
debian_install check debhelper docker-compose git lintian lowdown man-db procps \
    python3-{pytest,pytest-xdist,psycopg2,yaml,venv}
command -v systemd-analyze >/dev/null || debian_install systemd

# Debian has no package of Kubernetes' schemas.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/outdex/$KUBERNETES_VALIDATE
if [[ ! -x $tools/bin/kubernetes-validate ]]; then
    /usr/bin/python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check "$KUBERNETES_VALIDATE"
fi

PATH=$PATH:$tools/bin PYTHONPATH=tests exec /usr/bin/python3 -m pytest tests/packaging "$@"
