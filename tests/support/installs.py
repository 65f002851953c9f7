"""meshmart installed outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path


def run(*command, **options):
    """Without PYTHONPATH, which could put the checkout before what is installed."""
    options.setdefault("env", {name: value for name, value in os.environ.items() if name != "PYTHONPATH"})
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def project_files(root):
    paths = [*root.glob("meshmart.yaml"), *(root / "dags").glob("*.py"), *(root / "include").rglob("*.*")]
    return {path.relative_to(root): path.read_bytes() for path in paths}


def install(requirement, folder):
    """Into a new environment that borrows this one's libraries. Their .pth files, and so the checkout, stay out."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    packages = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import meshmart; print(meshmart.__file__)", cwd=folder).startswith(str(packages))
    return folder / "bin/meshmart"
