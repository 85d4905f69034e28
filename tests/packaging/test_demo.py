"""The demo is also how each installed binary shows that it does the main job."""

import os
import pathlib
import pwd
import re
import shlex
import shutil

from shell import DEPLOY, run

BEFORE = [("1942", "Casablanca", "us"), ("1950", "Stromboli", "eu"), ("1978", "Autumn Sonata", "eu")]
AFTER = sorted([*BEFORE, ("1946", "Notorious", "us")])


def demo(outdex, *arguments):
    return run(DEPLOY / "demo.sh", *arguments, env=os.environ | {"OUTDEX": str(outdex)}, cwd="/")


def films(output):
    return re.findall(r"^ (\d{4}) \| (.*?) +\| (\w+)$", output, flags=re.M)


def folder_of(output):
    return pathlib.Path(re.search(r"host=(\S+)/postgres", output)[1])


def assert_gone(folder):
    assert not folder.exists()
    run("pgrep", "--full", folder.name, expect=1)


def test_the_packaged_binary_through_kafka(deb_root):
    output = demo(deb_root / "usr/bin/outdex", "--kafka")
    assert "bootstrap.servers: 127.0.0.1:" in output and "Killed" not in output
    assert films(output) == BEFORE + AFTER
    assert_gone(folder_of(output))


def test_the_installed_binary_as_an_ordinary_user(outdex, public):
    script = shutil.copytree(DEPLOY, public / "checkout/deploy") / "demo.sh"
    nobody = pwd.getpwnam("nobody")
    account = {} if os.geteuid() else {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    output = run(script, env={"OUTDEX": str(outdex), "PATH": "/usr/bin:/bin"}, cwd="/", **account)
    assert "kafka" not in output.split("Set it up")[0]
    assert films(output) == BEFORE + AFTER
    assert_gone(folder_of(output))


def test_films_in_table_storage(outdex):
    output = demo(outdex, "--azure")
    assert films(output) == BEFORE + AFTER + [("1946", "Notorious", "us"), ("1963", "Charade", "us")]
    assert "PartitionKey eq 'Ingrid-20Bergman'" in output and "AccountKey" not in output
    assert_gone(folder_of(output))


def test_a_kept_demo_works_as_it_says(outdex):
    output = demo(outdex, "--keep")
    told = {label: shlex.split(text) for label, text in re.findall(r"^([A-Z][a-z ]+): +(.*)", output, flags=re.M)}
    try:
        run(*told["A shard"], "-c", "update film set title = 'Charade (restored)' where film_id = 3")
        run(outdex, "wait", "--timeout", "120s", "-c", told["Commands"][-1])
        assert "Charade (restored)" in run(*told["The index"], "-c", "table films_by_actor")
        assert "Charade (restored)" in run(*told["Commands"])
    finally:
        run(*told["To stop it"])
    assert_gone(folder_of(output))


def test_stop_deletes_no_other_folder(tmp_path):
    assert "not the folder of a demo" in run(DEPLOY / "demo.sh", "--stop", tmp_path, expect=2)
    assert tmp_path.exists()
