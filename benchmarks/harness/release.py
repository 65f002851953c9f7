"""Release 0.2.1, from the repository's history."""

import compileall
import io
import subprocess
import tarfile
from pathlib import Path

from tests.support.projects import REPOSITORY

RELEASE = "9aeb41d1737acf7be2a638c0aec035d28959c1cb"


def released(folder: Path) -> Path:
    """Puts its package in plugins/ and its example projects in include/ and examples/."""
    command = ["git", "archive", RELEASE, "plugins", "include", "examples"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder / "plugins", quiet=1)
    return folder
