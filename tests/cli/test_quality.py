"""What the default map must show and must not invent, and the scores that measure it."""

import json
import os

import h5py
import inputs
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from scipy.stats import mode, spearmanr

full_runs = pytest.mark.skipif(
    bool(os.environ.get("NES_SANITIZED")), reason="whole default runs are slow under sanitizers"
)


def embed(nes, folder, points, *options):
    np.save(folder / "in.npy", points.astype("f4"))
    nes("in.npy", "-o", "out", *options)
    return pd.read_csv(folder / "out" / "embedding.csv", index_col=0).to_numpy()


def nearest(points):
    return cKDTree(points).query(points, 11)[1][:, 1:]


def count_islands(places):
    """Groups that a gap of three times the usual distance to the tenth neighbour parts."""
    tree = cKDTree(places)
    pairs = tree.query_pairs(3 * np.median(tree.query(places, 11)[0][:, -1]), output_type="ndarray")
    graph = coo_matrix((np.ones(len(pairs)), pairs.T), shape=(len(places),) * 2)
    return connected_components(graph, directed=False)[0]


def count_modes(places):
    """The most pieces that the smoothed density falls into, at heights up to half its peak.

    A piece needs 1% of the cells: along a contour, chance alone lifts single bins above it.
    """
    counts = np.histogram2d(*places.T, bins=40)[0]
    density = ndimage.gaussian_filter(counts, 1)
    pieces = [ndimage.label(density > share * density.max())[0] for share in (0.1, 0.3, 0.5)]
    sizes = [np.bincount(piece.ravel(), counts.ravel())[1:] for piece in pieces]
    return max((size >= len(places) / 100).sum() for size in sizes)


def test_the_density_check_sees_a_valley():
    places = np.random.default_rng(0).normal(size=(8000, 2))
    assert (count_modes(places), count_islands(places[abs(places).max(axis=1) < 2])) == (1, 1)
    assert count_modes(places[abs(places[:, 0]) > 0.25]) == 2, "a seam"
    places[:3000] += 12
    assert count_modes(places) == 2 and count_islands(places) > 1


@full_runs
def test_rare_types_stand_apart_and_large_ones_have_no_seams(nes, tmp_path):
    random = np.random.default_rng(5)
    sizes = [12000, 5000, 1500, 400, 100, 40, 25]
    labels = np.repeat(range(len(sizes)), sizes)  # sorted by type, and searched by regions
    centres = random.normal(size=(len(sizes), 30)) * np.linspace(4, 0.5, 30)
    points = centres[labels] + random.normal(size=(len(labels), 30))
    points[::4001] *= 50
    places = embed(nes, tmp_path, points)
    right = mode(labels[nearest(places)], axis=1).mode == labels
    assert min(right[labels == kind].mean() for kind in range(len(sizes))) > 0.95
    usual = np.arange(len(labels)) % 4001 > 0
    assert [count_modes(places[usual & (labels == kind)]) for kind in (0, 1)] == [1, 1]
    assert spearmanr(pdist(points[7::20]), pdist(places[7::20]))[0] > 0.7
    core = np.diff(np.percentile(places, [1, 99], axis=0), axis=0)
    assert np.ptp(places, axis=0).max() < 2 * core.max(), "a stray squeezes the map"


@full_runs
def test_regions_cross_the_borders_of_their_groups(nes, tmp_path):
    """If they kept within them, each group would be a lump in a type of a million cells."""
    points = np.random.default_rng(6).normal(size=(100_000, 30))
    embed(nes, tmp_path, points, "--epochs", 1, "--batch", 500, "--train-on", 500, "--refine", 1)
    with h5py.File(tmp_path / "out" / "model.h5") as model:
        nearest_group = cKDTree(model["regions/group_centres"]).query(model["cells/points"])[1]
        sizes = np.diff(model["cells/starts"][:][model["regions/group_starts"][:]])
    assert np.mean(nearest_group == np.repeat(range(len(sizes)), sizes)) < 0.45


@full_runs
def test_noise_is_one_cloud_without_clumps(nes, tmp_path):
    places = embed(nes, tmp_path, np.random.default_rng(6).normal(size=(6000, 40)))
    assert (count_modes(places), count_islands(places)) == (1, 1)
    distances = cKDTree(places).query(places, 21)[0]
    scatter = 0.19  # the nearest over the twentieth, for cells strewn at random
    assert np.median(distances[:, 1] / distances[:, 20]) > 0.7 * scatter


@full_runs
def test_a_branching_trajectory_stays_in_one_piece(nes, tmp_path):
    random = np.random.default_rng(7)
    time = random.uniform(0, 12, 3000)
    points = random.normal(size=(3000, 20))
    points[range(3000), random.integers(3, size=3000)] += time
    assert count_islands(embed(nes, tmp_path, points)) == 1


@pytest.mark.parametrize("refine", [0, 20])
def test_score_agrees_with_the_definitions(nes, tmp_path, refine):
    random = np.random.default_rng(8)
    n = 1100 if refine else 700  # the larger has its map searched through a tree
    labels = random.choice(4, n, p=[0.6, 0.25, 0.1, 0.05])
    points = (random.normal(size=(n, 6)) + np.eye(6)[labels] * 2).astype("f4")
    frame = pd.DataFrame(points, inputs.barcodes(n), list("abcdef"))
    inputs.h5ad(tmp_path / "in.h5ad", frame)
    table = pd.DataFrame({"Barcode": frame.index, "kind": [f"t{kind}" for kind in labels]})
    table[::-1].to_csv(tmp_path / "kinds.csv", index=False)
    nes("in.h5ad", "-o", "out", "--hidden", 16, "--epochs", 30, "--refine", refine)
    places = pd.read_csv(tmp_path / "out" / "embedding.csv", index_col=0).to_numpy()
    right = mode(labels[nearest(places)], axis=1).mode == labels
    expected = {
        "accuracy": right.mean(),
        "macro": np.mean([right[labels == kind].mean() for kind in range(4)]),
        "recall": (nearest(places)[:, :, None] == nearest(points)[:, None]).any(axis=2).mean(),
        "cpd": spearmanr(pdist(points), pdist(places))[0],
    }
    scores = json.loads(nes("score", "out", "--labels", "kinds.csv", "--json").stdout)
    assert scores.pop("cpd") == pytest.approx(expected["cpd"], abs=1e-3 if n <= 1000 else 0.02)
    assert scores == pytest.approx({name: expected[name] for name in scores}, abs=1e-3)
    assert len(scores) == 3
    quick = json.loads((tmp_path / "out" / "report.json").read_text())["scores"]
    assert quick == pytest.approx({name: expected[name] for name in quick}, abs=0.04)


@full_runs
def test_the_paper_preset_reaches_the_authors_loss(nes, tmp_path, public_data):
    """Their package ends between 0.0948 and 0.0972 on these cells."""
    nes(public_data / "labelled" / "cortex_zeisel2015_pcs.h5ad", "--preset", "paper", "-o", "out")
    losses = json.loads((tmp_path / "out" / "report.json").read_text())["loss_by_epoch"]
    assert len(losses) == 500 and losses[-1] < 1.03 * 0.0972
