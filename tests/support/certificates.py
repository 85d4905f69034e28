"""Self-signed certificates for throwaway servers on loopback."""

import dataclasses
import os
import pathlib
import subprocess

from .postgres import unprivileged


@dataclasses.dataclass
class Certificate:
    file: pathlib.Path
    key: pathlib.Path


def make_certificate(directory, name):
    made = Certificate(directory / f"{name}.crt", directory / f"{name}.key")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                    "-days", "2", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1",
                    "-keyout", made.key, "-out", made.file], check=True, capture_output=True)
    if account := unprivileged():
        os.chown(made.key, account["user"], account["group"])
    return made
