import pathlib
import subprocess

ROOT = pathlib.Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def run(*command, expect=0, **options):
    """Returns all that the command printed."""
    done = subprocess.run([str(word) for word in command], text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, timeout=1800, **options)
    assert done.returncode == expect, f"{command} exited {done.returncode}:\n{done.stdout[-6000:]}"
    return done.stdout
