#!/usr/bin/env python3
"""embed.py ROOT OUTPUT DEPFILE: writes the SQL files and the status page as the C table of common/embedded.h."""

import hashlib
import pathlib
import re
import sys

FOLDERS = ("sql", "monitor/page")
SUFFIXES = (".sql", ".html", ".css", ".js")
CONSTANTS = "common/pg/constants.h"


def literal(content: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in content) + '"'


def with_constants(text: bytes, constants: dict[bytes, bytes]) -> bytes:
    """Replaces each @NAME@. A constant's value may name other constants."""
    return re.sub(rb"@([A-Z_]+)@", lambda match: with_constants(constants[match[1]], constants), text)


def main(root: pathlib.Path, output: pathlib.Path, depfile: pathlib.Path) -> None:
    found = sorted(path for folder in FOLDERS for path in (root / folder).rglob("*"))
    constants = dict(re.findall(
        rb'^#define (\w+) [\\\s]*"?([^"\n]+)', (root / CONSTANTS).read_bytes(), re.MULTILINE))
    files = {path.relative_to(root).as_posix(): with_constants(path.read_bytes(), constants)
             for path in found if path.suffix in SUFFIXES}
    digest = hashlib.sha256(b"".join(text for name, text in files.items() if name.startswith("sql/routines/")))
    output.write_text("\n".join([
        '#include "common/embedded.h"',
        f'const char embedded_routines_digest[] = "{digest.hexdigest()[:16]}";',
        "const struct embedded_file embedded_files[] = {",
        *(f'    {{"{name}", {literal(text)}}},' for name, text in files.items()),
        "    {NULL, NULL},",
        "};\n"]))
    # Folders are listed too, so that a new file is noticed.
    found.append(root / CONSTANTS)
    depfile.write_text(output.name + ": " + " ".join(str(path).replace(" ", "\\ ") for path in found) + "\n")


if __name__ == "__main__":
    main(*map(pathlib.Path, sys.argv[1:]))
