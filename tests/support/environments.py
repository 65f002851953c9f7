"""Python environments with other versions than the pinned ones."""

import os
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from tests.support.projects import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())


def uv(*arguments):
    """With the system's certificates, as pip has them."""
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    environment = {"UV_SYSTEM_CERTS": "true", **os.environ}
    done = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def resolved(*arguments):
    """Versions by name, for this Python."""
    lines = uv("pip", "compile", "--python", sys.executable, "--no-header", "--no-annotate", *arguments).splitlines()
    return dict(line.split("==") for line in lines)


def lowest_environment(folder, *beside):
    """Installs meshmart with the lowest version of each dependency that Airflow allows too. Returns its Python."""
    direct = {Requirement(one).name for one in PROJECT["project"]["dependencies"]}
    lowest = resolved("--resolution", "lowest-direct", "--only-binary", ":all:", "pyproject.toml")
    uv("venv", "--python", sys.executable, folder)
    pins = (f"{name}=={version}" for name, version in lowest.items() if name in direct)
    uv("pip", "install", "--python", folder / "bin/python", REPOSITORY, *pins, *beside)
    return folder / "bin/python"
