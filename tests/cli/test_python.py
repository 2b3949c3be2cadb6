"""The Python package."""

import json
import os
import pickle
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import check_estimator
from tissue import places, tissue

pytestmark = pytest.mark.plain

QUICK = {"epochs": 10, "refine": 10}
QUICK_FLAGS = ("--epochs", 10, "--refine", 10)


@pytest.fixture
def cells(tmp_path):
    """Also saved as cells.h5ad."""
    made = tissue(400)
    made.write_h5ad(tmp_path / "cells.h5ad")
    return made


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("refine", [0, 5])
def test_scikit_learn_accepts_the_estimator(package, refine):
    check_estimator(package.NeuralEE(epochs=5, refine=refine, threads=1))


def test_every_kind_of_input_gives_the_programs_bytes(package, nes, cells, tmp_path):
    nes("cells.h5ad", "-o", "run", "--seed", 3, "--lambda", 50, "--hidden", "16,8", *QUICK_FLAGS)
    estimator = package.NeuralEE(random_state=3, lam=50, hidden=(16, 8), **QUICK)
    dense = cells.X.toarray()
    for given in [
        *(tmp_path / "cells.h5ad", [str(tmp_path / "cells.h5ad")], cells, cells.to_df()),
        *(cells.X, cells.X.tocsc(), sp.coo_array(cells.X), cells.X.astype(np.int64)),
        *(dense, np.asfortranarray(dense), dense.astype(">f8"), dense.astype(np.uint16)),
    ]:
        assert_array_equal(estimator.fit_transform(given), places(tmp_path / "run"))
    assert estimator.report_["cells"] == 400


@pytest.mark.parametrize("method", ["ee", "pca", "lle", "isomap", "eigenmaps", "hlle"])
def test_other_methods_give_the_programs_bytes(package, nes, tmp_path, method):
    sheet = np.random.default_rng(0).uniform(size=(200, 2))
    points = np.c_[sheet, sheet[:, 0] ** 2]
    np.save(tmp_path / "sheet.npy", points)
    nes("sheet.npy", "--method", method, "-o", "run")
    estimator = package.NeuralEE(method=method)
    assert_array_equal(estimator.fit_transform(points), places(tmp_path / "run"))
    with pytest.raises(ValueError, match="only the method neuralee"):
        estimator.transform(points)


def test_select_gives_the_programs_cells(package, nes, cells, tmp_path):
    nes("select", "--count", 12, "cells.h5ad", "-o", "run")
    expected = pd.read_csv(tmp_path / "run/selection.csv")
    picked = package.select(cells, 12)
    assert_array_equal(picked.rows, expected["index"])
    np.testing.assert_allclose(picked.gains, expected["gain"], rtol=1e-5)


def test_a_model_survives_pickling_and_saving(package, nes, cells, tmp_path):
    estimator, new = package.NeuralEE(3, **QUICK).fit(cells), tissue(50, seed=1)
    new.write_h5ad(tmp_path / "new.h5ad")
    estimator.save(tmp_path / "model.h5")
    nes("map", "model.h5", "new.h5ad", "-o", "run")
    expected = anndata.read_h5ad(tmp_path / "run/embedding.h5ad")
    for copy in pickle.loads(pickle.dumps(estimator)), package.NeuralEE.load(tmp_path / "model.h5"):
        assert_array_equal(copy.transform(new[:, ::-1]), expected.obsm["X_neuralee"])
        assert_array_equal(copy.novelty(new.X), expected.obs.novelty.astype(np.float32))
        assert len(copy.get_feature_names_out()) == 3
    with pytest.warns(UserWarning, match="5 of the model's genes are missing"):
        estimator.transform(new[:, 5:])


@pytest.mark.parametrize("backed", [None, "r", "r+"])
@pytest.mark.parametrize(
    ("use", "choice"),
    [
        ("X", {}),
        ("raw", {"use_raw": True}),
        ("layers/logged", {"layer": "logged"}),
        ("obsm/X_pca", {"use_rep": "X_pca"}),
    ],
)
def test_neuralee_fills_obsm_as_the_program_would(package, nes, tmp_path, backed, use, choice):
    cells = tissue(200)
    cells.var["feature_types"] = ["Gene Expression"] * 290 + ["Antibody Capture"] * 10
    cells.raw = cells[:, :200].copy()
    cells.layers["logged"] = cells.X.log1p()
    cells.obsm["X_pca"] = np.random.default_rng(0).normal(size=(200, 5))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    nes("cells.h5ad", "--use", use, "-o", "run", *QUICK_FLAGS)
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    assert package.neuralee(adata, **choice, **QUICK) is None
    assert_array_equal(adata.obsm["X_neuralee"], places(tmp_path / "run"))
    adata.write_h5ad(tmp_path / "mapped.h5ad")
    assert anndata.read_h5ad(tmp_path / "mapped.h5ad").uns["neuralee"]["params"]["use"] == use


def test_a_view_of_a_backed_file_maps_its_own_cells(package, cells, tmp_path):
    view = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")[100:300]
    copy = package.neuralee(view, copy=True, key_added="mine", **QUICK)
    assert_array_equal(copy.obsm["mine"], package.NeuralEE(**QUICK).fit_transform(cells[100:300]))
    assert not view.obsm


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_arrays_are_not_copied(package, layout):
    points = layout(np.random.default_rng(0).normal(size=(20_000, 50)))
    estimator = package.NeuralEE(method="pca")
    tracemalloc.start()
    estimator.fit(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 50


def test_other_threads_run_and_ctrl_c_stops_the_work(package, cells):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it

    def interrupt():
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    estimator, n_threads = package.NeuralEE(epochs=100_000), threading.active_count()
    other = threading.Thread(target=interrupt)
    with pytest.raises(KeyboardInterrupt):
        other.start()
        estimator.fit(cells)
    other.join()
    assert threading.active_count() == n_threads
    assert not hasattr(estimator, "embedding_")


def test_fits_run_side_by_side(package, cells):
    with ThreadPoolExecutor(3) as pool:
        maps = list(pool.map(lambda _: package.NeuralEE(**QUICK).fit_transform(cells), range(3)))
    assert all(np.array_equal(maps[0], other) for other in maps)


def test_errors_carry_the_librarys_message(package, cells, capfd):
    with pytest.raises(ValueError, match="--recipe takes auto"):
        package.NeuralEE(recipe="mine").fit(cells)
    with pytest.raises(ValueError, match="unknown option --lamda"):
        package.NeuralEE(options={"lamda": 1}).fit(cells)
    with pytest.raises((ValueError, OSError), match="absent.h5"):
        package.NeuralEE().fit("absent.h5")
    with pytest.raises(ValueError, match="has no matrix obsm/X_pca"):
        package.neuralee(cells, "X_pca")
    assert capfd.readouterr().err == ""


def test_the_other_commands_give_the_programs_results(package, nes, cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = package.NeuralEE(output="run", **QUICK).fit("cells.h5ad")
    assert package.score("run", "label") == json.loads(nes("score", "run", "--json").stdout)
    facts = json.loads(nes("info", "cells.h5ad", "--json").stdout)
    assert package.info("cells.h5ad") == facts
    assert package.info(cells)["sum"] == facts["sum"] == cells.X.sum()

    package.plot("run", "Gene3", output="ours.svg")
    nes("plot", "run", "--color", "Gene3", "-o", "theirs.svg")
    package.attach("run", "cells.h5ad", "ours.h5ad")
    nes("attach", "run", "cells.h5ad", "-o", "theirs.h5ad")
    package.simulate("swiss-roll", "ours.roll", cells=50, seed=2)
    nes("simulate", "swiss-roll", "--cells", 50, "--seed", 2, "-o", "theirs.roll")
    estimator.place("cells.h5ad", output="ours")
    nes("map", "run", "cells.h5ad", "-o", "theirs")
    for ending in ".svg", ".h5ad", ".roll", "/novelty.csv":
        assert Path(f"ours{ending}").read_bytes() == Path(f"theirs{ending}").read_bytes()
    with pytest.raises(ValueError, match="no such gene"):
        package.plot("run", "absent")
