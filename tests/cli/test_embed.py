"""The main command: usage, recipes, presets and outputs."""

import json
import os
import subprocess

import h5py
import inputs
import numpy as np
import pandas as pd
import pytest

QUICK = ("--device", "cpu", "--hidden", 16, "--epochs", 5, "--refine", 5)
RESULTS = ["embedding.csv", "embedding.h5ad", "embedding.png", "model.h5", "report.html"]


def report(folder):
    return json.loads((folder / "report.json").read_text())


def places(folder):
    return pd.read_csv(folder / "embedding.csv", index_col=0).to_numpy()


@pytest.fixture
def counts():
    """Three types, with some genes that only one or two cells have."""
    random = np.random.default_rng(1)
    rates = random.lognormal(-1, 1.3, 400) * random.lognormal(0, 0.8, (3, 400))
    depths = random.lognormal(0, 0.4, (1300, 1))
    values = random.poisson(rates[random.integers(3, size=1300)] * depths)
    values[:, :30] = 0
    values[random.integers(1300, size=40), random.integers(25, size=40)] = 60
    return pd.DataFrame(values, inputs.barcodes(1300), [f"g{gene}" for gene in range(400)])


def test_no_options_give_every_output_in_the_default_folder(nes, tmp_path):
    frame = inputs.counts()
    inputs.tenx(tmp_path / "sample.h5", frame)
    said = nes("sample.h5").stderr
    folder = tmp_path / "sample.neuralee"
    table = pd.read_csv(folder / "embedding.csv")
    assert list(table.columns) == ["Barcode", "NEE_1", "NEE_2"]
    assert list(table.Barcode) == list(frame.index)
    assert sorted(report(folder)["files"]) == RESULTS
    assert "Device:" in said and "Recipe: standard" in said and "recall" in said


@pytest.mark.parametrize("damage", ["missing", "truncated", "foreign"])
def test_a_bad_file_is_status_1_and_leaves_nothing(nes, tmp_path, damage):
    path = tmp_path / "cells.h5"
    if damage != "missing":
        inputs.tenx(path, inputs.counts())
        path.write_bytes(path.read_bytes()[:3000] if damage == "truncated" else b"\x89PNG\0" * 99)
    assert "cells.h5" in nes("cells.h5", status=1).stderr
    assert not (tmp_path / "cells.neuralee").exists()


def to_median(values):
    totals = values.sum(axis=1, keepdims=True)
    return values / totals * np.median(totals)


def by_standard(frame, n_genes):
    frame = frame.loc[:, (frame > 0).sum() >= 3]
    values = to_median(frame.to_numpy(float))
    dispersion = pd.Series(np.log(values.var(axis=0, ddof=1) / values.mean(axis=0)))
    bins = dispersion.groupby(pd.cut(np.log1p(values.mean(axis=0)), 20), observed=True)
    score = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1)
    chosen = np.sort(np.argsort(-score.to_numpy(), kind="stable")[:n_genes])
    return frame.columns[chosen], np.log1p(values[:, chosen]), 10


def by_zheng17(frame, n_genes):
    frame = frame.loc[:, frame.sum() > 0]
    values = to_median(frame.to_numpy(float))
    means = values.mean(axis=0)
    dispersion = pd.Series(values.var(axis=0, ddof=1) / means)
    bins = np.searchsorted(np.percentile(means, range(10, 100, 5)), means)
    off = abs(dispersion - dispersion.groupby(bins).transform("median"))
    score = off / off.groupby(bins).transform("median")
    chosen = np.sort(np.argsort(-score.to_numpy(), kind="stable")[:n_genes])
    return frame.columns[chosen], np.log1p(to_median(values[:, chosen])), np.inf


def by_paper(frame, n_genes):
    values = np.log1p(frame.to_numpy(float))
    chosen = np.sort(np.argsort(-values.var(axis=0), kind="stable")[:n_genes])
    return frame.columns[chosen], values[:, chosen], np.inf


@pytest.mark.parametrize("recipe", [by_standard, by_zheng17, by_paper])
def test_a_recipe_gives_its_genes_and_pcs(nes, tmp_path, counts, recipe):
    inputs.h5ad(tmp_path / "in.h5ad", counts)
    name = recipe.__name__.removeprefix("by_")
    nes("in.h5ad", "--recipe", name, "--genes", 150, "--pcs", 4, *QUICK)
    genes, values, clip = recipe(counts, 150)
    scaled = ((values - values.mean(axis=0)) / values.std(axis=0, ddof=1)).clip(-clip, clip)
    scaled -= scaled.mean(axis=0)
    axes = np.linalg.svd(scaled, full_matrices=False)[2][:4].T
    axes *= np.sign(axes[abs(axes).argmax(axis=0), range(4)])
    with h5py.File(tmp_path / "in.neuralee" / "model.h5") as model:
        assert list(model["preprocess/gene_names"].asstr()) == list(genes)
        np.testing.assert_allclose(model["cells/points"], scaled @ axes, atol=2e-3)


def test_logged_values_are_not_normalised_again(nes, tmp_path, counts):
    counts = counts.iloc[:, 30:]
    counts = counts.loc[:, (counts > 0).sum() >= 3]
    logged = pd.DataFrame(np.log1p(to_median(counts.to_numpy(float))), counts.index, counts.columns)
    for name, frame in ("counts", counts), ("logged", logged):
        inputs.h5ad(tmp_path / f"{name}.h5ad", frame)
        assert name in nes(f"{name}.h5ad", "--method", "pca", "--genes", 100, "-o", name).stderr
    np.testing.assert_allclose(places(tmp_path / "logged"), places(tmp_path / "counts"), atol=2e-3)


def test_the_whole_input_overrules_its_first_cells(nes, tmp_path, counts):
    frame = counts.astype(float)
    frame.iloc[-1, 50] = -0.5
    inputs.h5ad(tmp_path / "in.h5ad", frame)
    assert "already scaled" in nes("in.h5ad", "--method", "pca").stderr


@pytest.mark.parametrize(("batch", "n_batches"), [(400, 4), (0.25, 4), (1299, 2), ("all", 1)])
def test_an_epoch_visits_every_batch(nes, tmp_path, batch, n_batches):
    np.save(tmp_path / "in.npy", np.random.default_rng(0).normal(size=(1300, 5)))
    nes("in.npy", "--preset", "paper", "--batch", batch, "--epochs", 6, "--dims", 3)
    told = report(tmp_path / "in.neuralee")
    assert (told["steps"], told["refine_steps"]) == (6 * n_batches, 0)
    assert told["loss_by_epoch"][-1] < told["loss_by_epoch"][0]
    assert places(tmp_path / "in.neuralee").shape == (1300, 3)


def test_the_units_of_the_input_do_not_matter(nes, tmp_path):
    points = np.random.default_rng(0).normal(size=(300, 5)).astype("f4")
    for name, factor in ("plain", 1), ("tiny", 2.0**-30):
        np.save(tmp_path / f"{name}.npy", points * factor)
        nes(f"{name}.npy", "-o", name, *QUICK)
    np.testing.assert_array_equal(places(tmp_path / "tiny"), places(tmp_path / "plain"))


def test_the_cuda_sources_run_the_whole_pipeline_and_share_checkpoints(nes, program, tmp_path):
    """On the emulator, with so little device memory that every record streams."""
    emulated = program.parent / "tests" / "emulator" / "neuralee-stream-emulated"
    if not emulated.exists():
        pytest.skip("needs a build with -Dtests=true")
    inputs.h5ad(tmp_path / "in.h5ad", inputs.counts(150, 40))
    words = ["in.h5ad", "--pcs", "4", "--batch", "60", "--sampling", "uniform", "--hidden", "8"]
    words += ["--epochs", "2", "--refine", "3", "--lr", "1e-4"]

    def on_gpu(folder, mib):
        return subprocess.run(
            [emulated, *words, "--device", "cuda", "-o", folder],
            cwd=tmp_path,
            env={**os.environ, "NES_EMULATED_GPU_MIB": str(mib)},
            capture_output=True,
            text=True,
            check=True,
        ).stderr

    nes(*words, "--device", "cpu", "-o", "cpu")
    assert "CUDA 0" in on_gpu("roomy", 1024)
    on_gpu("tight", 0)
    roomy = places(tmp_path / "roomy")
    np.testing.assert_array_equal(places(tmp_path / "tight"), roomy)
    assert np.median(abs(roomy - places(tmp_path / "cpu"))) < 0.01 * roomy.std()

    for folder in "cpu", "roomy":
        (tmp_path / folder / "checkpoint" / "places").unlink()
        (tmp_path / folder / "embedding.csv").unlink()
    assert "6 of 6 steps" in on_gpu("cpu", 1024)
    assert "6 of 6 steps" in nes(*words, "--device", "cpu", "-o", "roomy").stderr
    assert np.median(abs(roomy - places(tmp_path / "roomy"))) < 0.01 * roomy.std()
