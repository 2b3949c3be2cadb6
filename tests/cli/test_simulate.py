"""The simulated data sets."""

import resource
import signal

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse


@pytest.mark.parametrize("kind", ["brain", "tree"])
def test_only_a_simulated_file_is_replaced_unasked(nes, tmp_path, kind):
    path = tmp_path / "cells.h5"
    with h5py.File(path, "w") as file:
        file["counts"] = [1, 2]
    command = ("simulate", kind, "--cells", 300, "-o", path)
    for real in path.read_bytes(), b"gene,cell\n":
        path.write_bytes(real)
        assert "--overwrite" in nes(*command, status=1).stderr
        assert path.read_bytes() == real and list(tmp_path.iterdir()) == [path]
    nes(*command, "--overwrite")
    first = path.read_bytes()
    nes(*command, "--seed", 1)
    assert path.read_bytes() != first


def test_brain_has_the_real_files_layout_for_any_thread_count(nes, tmp_path):
    n = 4200  # more than one round
    nes("simulate", "brain", "--cells", n, "--threads", 1, "-o", "a.h5")
    nes("simulate", "brain", "--cells", n, "--threads", 3, "-o", "b.h5")
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()

    with h5py.File(tmp_path / "a.h5") as file:
        group = file["mm10"]
        assert sorted(group) == [
            "barcodes",
            "data",
            "gene_names",
            "genes",
            "indices",
            "indptr",
            "shape",
        ]
        assert list(group["shape"]) == [27998, n]
        for name, kind, chunk in [("data", "int32", 16384), ("indices", "int64", 8192)]:
            array = group[name]
            assert (array.dtype, array.chunks) == (kind, (chunk,))
            assert (array.shuffle, array.compression, array.compression_opts) == (True, "gzip", 1)
        data, genes, starts = (group[name][:] for name in ("data", "indices", "indptr"))
        barcodes = list(group["barcodes"].asstr()[:])
        stored = sum(group[name].id.get_storage_size() for name in ("data", "indices"))

    assert starts[0] == 0 and starts[-1] == len(data) == len(genes)
    assert 1900 < len(data) / n < 2100
    assert 1.5 < stored / len(data) < 1.7
    assert data.min() == 1
    assert set(np.flatnonzero(np.diff(genes) >= 0) + 1) <= set(starts)
    libraries = [int(barcode.split("-")[1]) for barcode in barcodes]
    assert libraries == sorted(libraries) and set(libraries) == set(range(1, 134))
    assert len(set(barcodes)) == n

    labels = pd.read_csv(tmp_path / "a.labels.csv")
    assert list(labels.columns) == ["Barcode", "label"] and list(labels.Barcode) == barcodes
    shares = labels.label.value_counts(normalize=True)
    assert len(shares) >= 45 and shares.max() > 0.07 and shares.min() < 0.002

    # The labels are true: the nearest mean of the other cells tells a cell's type.
    counts = scipy.sparse.csr_matrix((np.sqrt(data), genes, starts), shape=(n, 27998))
    codes = pd.factorize(labels.label[:3700])[0]
    means = (
        scipy.sparse.csr_matrix((np.ones(3700), (codes, range(3700)))) @ counts[:3700]
    ).toarray()
    guesses = (counts[3700:] @ (means / np.linalg.norm(means, axis=1)[:, None]).T).argmax(axis=1)
    families = np.array([name[:-1] for name in pd.factorize(labels.label[:3700])[1]])
    assert np.mean(families[guesses] == labels.label[3700:].str[:-1].to_numpy()) > 0.95


def test_tree(nes, tmp_path):
    nes("simulate", "tree", "-o", "tree.h5ad")
    nes("simulate", "tree", "--seed", 1, "-o", "other.h5ad")
    tree = anndata.read_h5ad(tmp_path / "tree.h5ad")
    assert tree.shape == (1440, 60)
    assert sorted(tree.obs.label.value_counts()) == [140] * 9 + [180]
    assert tree.X[:, 40:].std() == pytest.approx(7, abs=0.1)
    for branch, label in enumerate(tree.obs.label.cat.categories):
        cells = tree[tree.obs.label == label]
        own = cells.X[:, 4 * branch : 4 * branch + 4] - 100 * cells.obs.position.to_numpy()[:, None]
        assert np.sqrt(np.mean(own**2)) == pytest.approx(7, abs=0.8)
    assert not np.array_equal(tree.X, anndata.read_h5ad(tmp_path / "other.h5ad").X)


@pytest.mark.parametrize("shape, share", [("plain", 0.1), ("hole", 0), ("patch", 0.5)])
def test_swiss_roll(nes, tmp_path, shape, share):
    nes("simulate", "swiss-roll", "--shape", shape, "--cells", 4000, "-o", "roll.h5ad")
    roll = anndata.read_h5ad(tmp_path / "roll.h5ad")
    arc, height = roll.obs.arc.to_numpy(), roll.obs.height.to_numpy()
    half_side = np.sqrt(0.1) / 2
    central = (abs(arc / 89.3733 - 0.5) < half_side) & (abs(height / 21 - 0.5) < half_side)
    assert central.mean() == pytest.approx(share, abs=0.015)
    assert np.array_equal(roll.obs.in_patch, central & (shape == "patch"))
    # The intrinsic coordinates measure lengths along the surface.
    order = np.argsort(arc)
    steps = np.linalg.norm(np.diff(roll.X[order][:, [0, 2]], axis=0), axis=1)
    assert np.allclose(steps, np.diff(arc[order]), atol=1e-3)
    assert np.allclose(roll.X[:, 1], height)


@pytest.mark.parametrize("kind", ["brain", "tree"])
def test_a_full_disk_leaves_nothing(nes, tmp_path, kind):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = nes("simulate", kind, "--cells", 1500, "-o", "x.h5", status=1, preexec_fn=limit)
    assert "x.h5: cannot write: File too large" in done.stderr
    assert not list(tmp_path.iterdir())


def test_an_unknown_kind(nes):
    assert "brain, tree or swiss-roll" in nes("simulate", "liver", "-o", "x", status=2).stderr
