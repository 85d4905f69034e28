"""What comes with the binary."""

import os
import re

import pytest

from shell import ROOT, run

FILES = ["bin/outdex", "lib/sysusers.d/outdex.conf", "share/bash-completion/completions/outdex",
         "share/doc/outdex/examples/outdex.sample.yaml", "share/doc/outdex/settings.md",
         "share/man/man1/outdex.1", "share/man/man5/outdex.yaml.5"]


def man(page):
    """With the warnings, if there are any."""
    return run("man", "--warnings", "--local-file", page, env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"})


def commands(outdex):
    return re.findall(r"^  ([a-z]+) ", run(outdex, "--help"), flags=re.M)


@pytest.mark.parametrize("name", FILES)
def test_both_installations_have(name, prefix, deb_root):
    assert (prefix / name).stat().st_size
    assert (deb_root / "usr" / name).exists() or (deb_root / "usr" / f"{name}.gz").exists()


def test_lintian_has_no_complaint(deb):
    assert not re.findall(r"^[EW]:.*", run("lintian", "--allow-root", "--fail-on", "error,warning", deb), flags=re.M)


def test_the_package_restarts_the_daemon_on_an_upgrade_and_stops_it_on_removal(deb):
    assert "restart" in run("dpkg-deb", "--info", deb, "postinst")
    assert "stop 'outdex.service'" in run("dpkg-deb", "--info", deb, "prerm")


def test_the_version_is_the_package_s(deb, deb_root):
    version = run(deb_root / "usr/bin/outdex", "--version")
    assert version.split()[1] == run("dpkg-deb", "--field", deb, "Version").strip()
    for part in ("schema version", "message format", "libpq", "librdkafka", "jansson"):
        assert re.search(part + r" \d", version)


def test_the_man_page_has_every_command_and_option(outdex, prefix):
    page = man(prefix / "share/man/man1/outdex.1")
    assert "warning:" not in page
    assert sorted(re.findall(r"^   outdex (\w+) \[", page, flags=re.M)) == sorted(commands(outdex))
    for command in commands(outdex):
        assert set(re.findall(r"--[a-z-]+", run(outdex, command, "--help"))) <= set(re.findall(r"--[a-z-]+", page))


def test_every_setting_is_documented(prefix):
    declared = {name for source in (ROOT / "common/config").glob("*.c")
                for name in re.findall(r'^    \{"(\w+)", read_', source.read_text(), flags=re.M)}
    page = man(prefix / "share/man/man5/outdex.yaml.5")
    sample = (prefix / "share/doc/outdex/examples/outdex.sample.yaml").read_text()
    assert "warning:" not in page
    assert declared == set(re.findall(r"^ {7}([a-z_]+)$", page, flags=re.M))
    assert declared <= set(re.findall(r"(\w+):", sample))


@pytest.mark.parametrize("line, offered", [
    ("reb", ["rebuild"]),
    ("apply --dr", ["--dry-run"]),
    ("run --only ", ["relay", "worker"]),
    ("dlq re", ["retry"]),
    ("wait ", ["customers_by_town"]),
    ("wait --timeout ", []),
    ("rebuild -c other.yaml ", ["one", "lookups.two"]),
])
def test_completion(line, offered, outdex, prefix, tmp_path):
    (tmp_path / "other.yaml").write_text(
        "indexes:\n    one:\n        key: a\n# note\n    lookups.two: {}\ntables:\n    t:\n")
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _outdex "$1" "${@: -1}" "${@: -2:1}"'
    output = run("bash", "-c", script + '; echo "${COMPREPLY[@]}"', prefix / "share/bash-completion/completions/outdex",
                 outdex, *line.split(" "), cwd=tmp_path,
                 env=os.environ | {"OUTDEX_CONFIG": str(prefix / "share/doc/outdex/examples/outdex.sample.yaml")})
    assert output.split() == offered
