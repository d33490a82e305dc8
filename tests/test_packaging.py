import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import distribution

import pandas as pd

from support import ROOT, Family

FOLDERS = {"sre_core": "sre_core", "tasks": "sre_tasks", "flows": "sre_flows"}


def test_the_wheel_is_whole_and_works_without_torch_beside_the_users_own_modules(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {
        f"{FOLDERS[f]}/{path.relative_to(source / f)}"
        for f in FOLDERS
        for path in (source / f).rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    (wheel,) = source.glob("dist/*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    # A new environment that borrows the installed libraries, but neither torch nor this checkout.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    libraries = distribution("numpy").locate_file("")
    assert str(libraries) == sysconfig.get_path("platlib")
    for path in libraries.iterdir():
        if not path.name.startswith(("torch", "functorch", "signature_sre", "__editable__", "__pycache__")):
            (packages / path.name).symlink_to(path)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--no-deps", "--no-index", wheel], check=True, capture_output=True)

    (work := tmp_path / "work").mkdir()
    for name in ("tasks.py", "flows.py"):
        (work / name).write_text("raise SystemExit('the wrong module was imported')")
    with Family(
        ["sh", "-c", "sre init . && sre run study.toml --out runs --budget 60 --no-prefect"],
        tmp_path / "log",
        {**os.environ, "PATH": f"{python.parent}:{os.defpath}"},
        work,
    ) as family:
        family.finish()
    draws = pd.read_csv(work / "runs/posterior.csv")
    assert draws.rate.quantile(0.01) < 0.3 < draws.rate.quantile(0.99) < 0.5
