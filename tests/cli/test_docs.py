"""Runs the code blocks of the README and of the pages that teach.

The blocks of a page run in order in one empty folder, with the program on the PATH. Every block
names its kind after the fence:

    sh        runs in bash, and every command must succeed
    python    runs in one namespace for the page
    r         runs in Rscript; without R, the page is reported as skipped after its other blocks
    sh slow   sets up or installs: runs in a fresh clone, and only with NES_TEST_INSTALL=1
    text, ini, c   is shown and not run

The folder starts with small simulated stand-ins for a reader's own files: brain.h5 and pbmc.h5
(10x), and pbmc.h5ad and more.h5ad (counts, with obs["label"]), if the page mentions them.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from tissue import tissue

pytestmark = pytest.mark.plain

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "docs/tutorial.md", "docs/python.md", "docs/new-cells.md"]


def blocks(page):
    found = re.findall(r"^ *```(.*?)\n(.*?)^ *```$", (ROOT / page).read_text(), re.M | re.S)
    assert {kind for kind, _ in found} <= {"sh", "python", "r", "sh slow", "text", "ini", "c"}
    return found


def bash(code, **options):
    subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, **options)


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs(page, nes, program, package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runnable = [block for block in blocks(page) if block[0] in ("sh", "python", "r")]
    assert runnable
    mentioned = set(re.findall(r"[\w.]+", " ".join(code for _, code in runnable)))
    for name in {"brain.h5", "pbmc.h5"} & mentioned:
        nes("simulate", "brain", "--cells", 1000, "-o", name)
    for seed, name in enumerate(["pbmc.h5ad", "more.h5ad"]):
        tissue(600, seed=seed).write_h5ad(name)
    namespace = {}
    for kind, code in runnable:
        if kind == "sh":
            bash(code)
        elif kind == "python":
            exec(code, namespace)
        elif shutil.which("Rscript"):
            subprocess.run(["Rscript", "-"], input=code, text=True, check=True)
    if "r" in dict(runnable) and not shutil.which("Rscript"):
        pytest.skip("the R snippet needs Rscript")


@pytest.mark.skipif(os.environ.get("NES_TEST_INSTALL") != "1", reason="needs NES_TEST_INSTALL=1")
def test_the_readme_sets_up_a_fresh_clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    code = "".join(code for kind, code in blocks("README.md") if kind == "sh slow")
    fresh = {name: value for name, value in os.environ.items() if not name.startswith("NES_")}
    bash(code + "neuralee-stream --version", cwd=tmp_path / "clone", env=fresh)
