"""An input that must be sorted by cell is sorted once for a run, however often that is resumed."""

import shutil
from signal import SIGKILL

import pytest
import scipy.sparse as sp
from inputs import counts, h5ad, market, save
from runs import digests

FRAME = counts(1100, 32)
REUSED = "reusing its rows of cells"
INPUTS = {
    "CSC": lambda folder: h5ad(folder / "a.h5ad", FRAME, sp.csc_matrix),
    "Matrix Market": lambda folder: market(folder / "m", FRAME),
    "cells in rows": lambda folder: save(folder / "a.csv", FRAME.to_csv()),
    "cells in columns": lambda folder: save(folder / "a.csv", FRAME.T.to_csv()),
}


def kill(runs, out, source, path="cache/statistics", at=1):
    fault = {"path": path, "at": at, "signal": int(SIGKILL)}
    return runs.run(out, source=source, fault=fault, status=-SIGKILL)


def finish(runs, out, source):
    messages = runs.run(out, source=source)
    assert digests(out)["embedding.csv"] == runs.expected["embedding.csv"]
    assert not (out / "cache/rows").exists()
    return messages


@pytest.mark.parametrize("form", INPUTS)
def test_a_resumed_run_reuses_the_rows(small_runs, out, tmp_path, form):
    source = INPUTS[form](tmp_path)
    kill(small_runs, out, source, "cache/rows/1", 3)
    assert REUSED not in kill(small_runs, out, source)
    assert REUSED in finish(small_runs, out, source)


def test_damaged_rows_are_made_again(small_runs, out, tmp_path):
    source, stopped = INPUTS["cells in rows"](tmp_path), tmp_path / "stopped"
    kill(small_runs, stopped, source)
    sound = (stopped / "cache/rows/1").read_bytes()
    for at in (100, -200, -20):  # in the entries, the names and the footer
        damaged = bytearray(sound)
        damaged[at] ^= 2
        shutil.copytree(stopped, out)
        (out / "cache/rows/1").write_bytes(damaged)
        assert REUSED not in finish(small_runs, out, source)
        shutil.rmtree(out)


def test_the_rows_of_a_changed_input_are_not_reused(small_runs, out, tmp_path):
    kill(small_runs, out, save(tmp_path / "a.csv", FRAME[::-1].to_csv()))
    assert REUSED not in finish(small_runs, out, INPUTS["cells in rows"](tmp_path))


def test_a_refused_input_leaves_nothing(small_runs, out, tmp_path):
    for last_row in ("Total" + ",9" * 32, "cell,1"):
        small_runs.run(out, source=save(tmp_path / "a.csv", FRAME.to_csv() + last_row), status=1)
        assert not out.exists()
