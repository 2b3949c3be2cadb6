"""A run's files, and the commands that work on them: plot and attach."""

import csv
import gzip
import re
import shutil
import subprocess
import xml.etree.ElementTree

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

N = 240
AWKWARD = ['a,"b"', "=cmd|' /C calc'!A0", "żółć 細胞", "</script><img src=x onerror=alert(1)>"]
TYPES = ["B", "T <CD4> & co", "<img src=x onerror=alert(2)>"]
QUICK = ["--epochs", "30", "--refine", "0", "--device", "cpu", "--threads", "1"]


def make_cells():
    random = np.random.default_rng(0)
    types = np.arange(N) % 3
    rates = np.ones((N, 120))
    rates[:, :90] += 6 * (np.arange(90) // 30 == types[:, None])
    rates[:, -1] = 8 * (types == 0)
    gaps = np.arange(N) % 7 == 0
    obs = pd.DataFrame(index=AWKWARD + [f"AAAC{i}-1" for i in range(len(AWKWARD), N)])
    obs["cell_type"] = pd.Categorical.from_codes(types, TYPES)
    obs["stage"] = pd.Categorical.from_codes(
        np.where(gaps, -1, types), ["z", "y", "x"], ordered=True
    )
    obs["many"] = pd.Categorical([f"c{i % 200}" for i in range(N)])
    obs["note"] = [f"note {i}" for i in range(N)]
    obs["depth"] = np.where(gaps, np.nan, random.normal(size=N))
    obs["big"] = 2**53 + np.arange(N)
    obs["leiden"] = types * 10
    obs["flag"] = gaps
    obs["some_flags"] = pd.arrays.BooleanArray(types == 1, gaps)
    obs["some_counts"] = pd.arrays.IntegerArray(np.arange(N), gaps)
    var = pd.DataFrame({"gene_ids": [f"ID{i}" for i in range(120)]})
    var.index = [f"Gene{i}" for i in range(120)]
    counts = scipy.sparse.csr_matrix(random.poisson(rates).astype("float32"))
    return anndata.AnnData(counts, obs, var, uns={"study": "test"})


@pytest.fixture(scope="module")
def finished(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    make_cells().write_h5ad(folder / "cells.h5ad")
    subprocess.run([program, *QUICK, "cells.h5ad", "-o", "run"], cwd=folder, check=True)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    """A copy of the finished run, as "run" in the test's folder."""
    return shutil.copytree(finished / "run", tmp_path / "run")


def places_of(run):
    return anndata.read_h5ad(run / "embedding.h5ad").obsm["X_neuralee"]


def svg_texts(path):
    return [node.text for node in xml.etree.ElementTree.parse(path).findall(".//{*}text")]


def test_the_table_and_the_h5ad_agree_with_the_input(run):
    cells, result = make_cells(), anndata.read_h5ad(run / "embedding.h5ad")
    pd.testing.assert_frame_equal(result.obs, cells.obs)
    assert result.obsm["X_neuralee"].dtype == np.float32
    with open(run / "embedding.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["Barcode", "NEE_1", "NEE_2"]
    assert [row[0] for row in rows] == [("'" if n[0] == "=" else "") + n for n in cells.obs_names]
    assert np.array_equal(np.float32([row[1:] for row in rows]), result.obsm["X_neuralee"])


def test_scanpy_plots_the_h5ad(run):
    scanpy = pytest.importorskip("scanpy")
    result = anndata.read_h5ad(run / "embedding.h5ad")
    axes = scanpy.pl.embedding(result, "neuralee", color="cell_type", show=False)
    assert len(axes.collections[0].get_offsets()) == N


def test_long_lists_of_names_open_in_anndata(nes, tmp_path):
    names = [f"zelle{i}ü" for i in range(70_000)]
    values = np.random.default_rng(0).normal(size=(len(names), 3)).astype("float32")
    obs = pd.DataFrame({"note": names[::-1]}, index=names)
    anndata.AnnData(values, obs).write_h5ad(tmp_path / "in.h5ad")
    nes("--method", "pca", "in.h5ad", "-o", "run")
    pd.testing.assert_frame_equal(anndata.read_h5ad(tmp_path / "run/embedding.h5ad").obs, obs)


# ---- plot ----


def test_plot_takes_the_cell_types_and_keeps_names_as_text(nes, run):
    nes("plot", "run")
    assert set(TYPES) < set(svg_texts(run / "plot_cell_type.svg"))
    assert (run / "plot_cell_type.png").read_bytes() == (run / "embedding.png").read_bytes()


@pytest.mark.parametrize(
    "column, words",
    [
        ("stage", ["z", "missing"]),
        ("depth", ["0", "missing"]),
        ("leiden", ["0", "10", "20"]),
        ("some_flags", ["True", "False", "missing"]),
        ("many", ["160 categories not listed"]),
    ],
)
def test_plot_by_an_annotation(nes, run, tmp_path, column, words):
    nes("plot", "run", "--color", column, "-o", "figure.svg")
    assert {column, *words} <= set(svg_texts(tmp_path / "figure.svg"))
    assert not list(tmp_path.glob("*.png")) and not list(run.glob("plot_*"))


def test_plot_by_a_gene_colours_the_cells_that_have_it(nes, run, tmp_path):
    nes("plot", "run", "--color", "Gene119", "-o", "figures")
    texts = svg_texts(tmp_path / "figures/plot_Gene119.svg")
    counts = make_cells().X.toarray()
    highest = np.log1p(1e4 * counts[:, -1] / counts.sum(axis=1)).max()
    assert {"Gene119, log(1 + counts per 10,000)", "no counts", f"{highest:.3g}"} <= set(texts)

    places = places_of(run)
    low, high = places.min(axis=0), places.max(axis=0)
    x, y = ((places - (low + high) / 2) * (1352 / (high - low).max()) * [1, -1] + [780, 820]).T
    picture = np.asarray(Image.open(tmp_path / "figures/plot_Gene119.png"))
    coloured = np.ptp(picture[y.astype(int), x.astype(int)], axis=1) > 20
    assert np.mean(coloured == (counts[:, -1] > 0)) > 0.97

    for other_name in ("ID119", "GENE119"):
        nes("plot", "run", "--color", other_name, "-o", "same.png")
        assert np.array_equal(np.asarray(Image.open(tmp_path / "same.png"))[120:], picture[120:])


def test_plot_takes_fractional_counts_as_the_run_does(nes, tmp_path):
    """Ambient-RNA removal leaves such counts. The input is also saved again in another order."""
    counts = np.random.default_rng(0).poisson(2.0, (60, 1200)) * 20.25
    cells = anndata.AnnData(counts.astype("f4"))
    cells.var_names = [f"Gene{gene}" for gene in range(cells.n_vars)]
    cells.write_h5ad(tmp_path / "soup.h5ad")
    assert "on counts" in nes("soup.h5ad", "--method", "pca", "-o", "soup").stderr
    nes("plot", "soup", "--color", "Gene7", "-o", "first.svg")
    assert "Gene7, log(1 + counts per 10,000)" in svg_texts(tmp_path / "first.svg")
    cells[::-1].copy().write_h5ad(tmp_path / "soup.h5ad")
    nes("plot", "soup", "--color", "Gene7", "-o", "second.svg")
    assert (tmp_path / "first.svg").read_text() == (tmp_path / "second.svg").read_text()


def test_the_numbers_of_types_that_share_a_spot_do_not_overlap(nes, tmp_path):
    random = np.random.default_rng(0)
    kinds = np.repeat(np.arange(12), 30)
    points = random.normal(size=(360, 2)) + 200 * np.c_[kinds // 3 % 2, kinds // 6]
    obs = pd.DataFrame({"label": [f"type {kind}" for kind in kinds]}, [*map(str, range(360))])
    anndata.AnnData(points.astype("f4"), obs).write_h5ad(tmp_path / "spots.h5ad")
    nes("spots.h5ad", "--method", "pca", "-o", "spots")
    nes("plot", "spots", "-o", "spots.svg")
    found = re.findall(
        r"translate\((\d+) (\d+)\)[^>]* stroke=", (tmp_path / "spots.svg").read_text()
    )
    assert len(found) == 12
    tags = np.array(found, int)
    assert (np.abs(tags[:, None] - tags).max(axis=2) + 99 * np.eye(12)).min() >= 30


def test_plot_says_what_there_is(nes, run):
    message = nes("plot", "run", "--color", "CD3E", status=1).stderr
    assert "cell_type, stage" in message and "no such gene" in message
    assert "not the folder of a finished run" in nes("plot", ".", status=1).stderr


def test_label_tables_as_people_save_them(nes, run, tmp_path):
    labels = make_cells().obs.cell_type.rename("label").astype(str).rename_axis("Barcode")
    guarded = labels.rename(lambda name: "'" + name if name[0] == "=" else name)
    wide = labels.reset_index().assign(size=1)[["size", "Barcode", "label"]]
    tables = {
        "reversed.csv": guarded[::-1].to_csv(),
        "excel.csv": "\ufeffMy labels;\r\n;\r\n" + labels.to_csv(sep=";", lineterminator="\r\n"),
        "bare.tsv": labels.to_csv(sep="\t", header=False),
        "r.csv": '"label"\n' + labels.to_csv(header=False, quoting=csv.QUOTE_ALL),
        "wide.csv": wide.to_csv(),
        "more.csv.gz": labels.to_csv().replace("\n", "\nother,B\n", 1),
    }
    (tmp_path / "clean.csv").write_text(labels.to_csv())
    nes("plot", "run", "--labels", "clean.csv", "-o", "clean.svg")
    assert svg_texts(tmp_path / "clean.svg")[-3:] == sorted(TYPES)
    for name, text in tables.items():
        pack = gzip.compress if name.endswith(".gz") else bytes
        (tmp_path / name).write_bytes(pack(text.encode()))
        nes("plot", "run", "--labels", name, "-o", "got.svg")
        assert (tmp_path / "got.svg").read_bytes() == (tmp_path / "clean.svg").read_bytes(), name


@pytest.mark.parametrize(
    "text, words",
    [
        ("Barcode,label\nAAAC5,B\n", "labels none of the cells"),
        ("Barcode,label\nAAAC5-1,B\nAAAC5-1,T\n", "line 3: AAAC5-1 gets a second"),
        ("Barcode,a,b\nAAAC5-1,B,T\n", "several columns"),
        ('Barcode,label\nAAAC5-1,B\nAAAC6-1,"T\n', "not closed"),
    ],
)
def test_unclear_label_tables_are_refused(nes, run, tmp_path, text, words):
    (tmp_path / "labels.csv").write_text(text)
    message = nes("plot", "run", "--labels", "labels.csv", status=1).stderr
    assert "labels.csv" in message and words in message


# ---- attach ----


def stored(path):
    """Every object of an HDF5 file, with its attributes and values."""
    found = {}

    def note(name, item):
        values = np.asarray(item[()]).tolist() if isinstance(item, h5py.Dataset) else None
        found[name] = repr((dict(item.attrs), values))

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def test_attach_matches_by_name_and_changes_nothing_else(nes, run, tmp_path):
    order = np.random.default_rng(1).permutation(N)[:100]
    cells = make_cells()[order].copy()
    cells.obs_names = ["stranger", *cells.obs_names[1:]]
    cells.X = cells.X.tocsc()
    cells.obsm["X_pca"] = np.ones((100, 3))
    cells.write_h5ad(tmp_path / "some.h5ad", compression="lzf")
    (tmp_path / "some.h5ad").chmod(0o600)
    before = (tmp_path / "some.h5ad").read_bytes()

    assert "get NaN" in nes("attach", "run", "some.h5ad", "-o", "out.h5ad").stderr
    nes("attach", "run", "out.h5ad", "-o", "out.h5ad")
    assert (tmp_path / "some.h5ad").read_bytes() == before
    assert (tmp_path / "out.h5ad").stat().st_mode & 0o777 == 0o600
    after = stored(tmp_path / "out.h5ad")
    del after["obsm/X_neuralee"]
    assert after == stored(tmp_path / "some.h5ad")
    places = places_of(run)[order]
    places[0] = np.nan
    got = anndata.read_h5ad(tmp_path / "out.h5ad").obsm["X_neuralee"]
    assert np.array_equal(got, places, equal_nan=True)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_attach_replaces_other_data_only_when_told(nes, run, tmp_path):
    for name in ("some.h5ad", "other.h5ad"):
        make_cells().write_h5ad(tmp_path / name)
    before = (tmp_path / "other.h5ad").read_bytes()
    command = ("attach", "run", "some.h5ad", "-o", "other.h5ad")
    assert "other.h5ad: exists" in nes(*command, status=1).stderr
    assert (tmp_path / "other.h5ad").read_bytes() == before
    nes(*command, "--overwrite")
    nes(*command)
    nes("attach", "run", "some.h5ad", "-o", "some.h5ad")


def test_attach_with_repeated_names(nes, tmp_path):
    cells = make_cells()
    cells.obs_names = [f"c{i % 150}" for i in range(N)]
    cells.write_h5ad(tmp_path / "twice.h5ad")
    nes(*QUICK, "twice.h5ad", "-o", "run")
    nes("attach", "run", "twice.h5ad", "-o", "out.h5ad")
    got = anndata.read_h5ad(tmp_path / "out.h5ad").obsm["X_neuralee"]
    assert np.array_equal(got, places_of(tmp_path / "run"))

    cells[::-1].write_h5ad(tmp_path / "reversed.h5ad")
    done = nes("attach", "run", "reversed.h5ad", "-o", "wrong.h5ad", status=1)
    assert "cannot be matched by name" in done.stderr
    make_cells().write_h5ad(tmp_path / "other.h5ad")
    done = nes("attach", "run", "other.h5ad", "-o", "wrong.h5ad", status=1)
    assert "none of the run's cells" in done.stderr
    assert not list(tmp_path.glob("wrong*"))


@pytest.mark.filterwarnings("ignore")
def test_attach_to_a_file_of_anndata_0_6(nes, run, tmp_path):
    names = make_cells().obs_names[10:20]
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.ones((10, 1))
        file["obs"] = np.array([(name,) for name in names], dtype=[("index", "S12")])
        file["var"] = np.array([("g",)], dtype=[("index", "S1")])
        file["obsm"] = np.array([([i, 1, 2],) for i in range(10)], dtype=[("X_pca", "f8", 3)])
    nes("attach", "run", "old.h5ad", "-o", "out.h5ad")
    nes("attach", "run", "out.h5ad", "-o", "out.h5ad")
    obsm = anndata.read_h5ad(tmp_path / "out.h5ad").obsm
    assert np.array_equal(obsm["X_neuralee"], places_of(run)[10:20])
    assert obsm["X_pca"].tolist() == [[i, 1, 2] for i in range(10)]


# ---- report.html ----


@pytest.fixture
def open_page():
    """Opens a report in headless Chromium. Any error, dialog or request fails the test."""
    browser_api = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    trouble = []
    with browser_api.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800}, offline=True)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url.endswith("html") or trouble.append(request))

        def open_report(run):
            page.goto((run / "report.html").as_uri())
            page.wait_for_selector("body[data-ready]", timeout=120_000)
            return page

        yield open_report
        browser.close()
    assert not trouble


def on_screen(page, places):
    """Where the page, in its first view, should show each place."""
    box = page.locator("#overlay").bounding_box()
    low, high = places.min(axis=0), places.max(axis=0)
    scale = 0.94 * min(box["width"], box["height"]) / (high - low).max()
    centre = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    return (places.astype(float) - (low + high) / 2) * [scale, -scale] + centre


def drag(page, corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()


def lasso(page, left, top, right, bottom):
    page.keyboard.down("Shift")
    drag(page, [(left, top), (right, top), (right, bottom), (left, bottom)])
    page.keyboard.up("Shift")
    with page.expect_download() as download:
        page.click("#save")
    with open(download.value.path(), newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)]


def test_the_page(run, open_page):
    page = open_page(run)
    names = list(pd.read_csv(run / "embedding.csv").Barcode)
    assert page.locator("#legend b").all_text_contents() == TYPES
    assert page.locator("img").count() == 0
    assert page.locator("h2").all_text_contents() == [
        "Scores", "Loss", "Time by stage", "Methods", "Settings",
    ]  # fmt: skip
    assert "embedded 240 cells in 2 dimensions by NeuralEE [2]" in page.inner_text("#methods")
    assert page.locator("#notice").is_hidden()

    points = on_screen(page, places_of(run))
    (left, top), (right, bottom) = points.min(axis=0) - 4, points.max(axis=0) + 4
    assert lasso(page, left, top, right, bottom) == ["Barcode", *names]
    across = np.sort(points[:, 0])
    gap = np.argmax(np.diff(across))
    middle = across[gap : gap + 2].mean()
    inside = [name for name, point in zip(names, points, strict=True) if point[0] < middle]
    assert lasso(page, left, top, middle, bottom) == ["Barcode", *inside]

    # The loneliest cell, after a zoom around it and a pan.
    cell = np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].argmax()
    page.select_option("#color", label="leiden")
    page.mouse.move(*points[cell])
    page.mouse.wheel(0, -300)
    drag(page, [points[cell], (500, 400)])
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.mouse.move(500.5, 400)
    assert page.wait_for_selector("#tip").inner_text() == (
        f"{make_cells().obs_names[cell]}\nleiden: {cell % 3 * 10}"
    )


def test_a_thinned_page_says_so_and_keeps_small_groups(nes, tmp_path, open_page):
    values = np.random.default_rng(0).standard_normal((2_050_000, 2), dtype="float32")
    values[:50] = values[:50] / 10 + [30, 0]
    np.save(tmp_path / "many.npy", values)
    nes("--method", "pca", "many.npy", "-o", "run")
    page = open_page(tmp_path / "run")
    assert "thinned" in page.inner_text("#notice")
    with h5py.File(tmp_path / "run/embedding.h5ad") as file:
        x, y = on_screen(page, file["obsm/X_neuralee"][:])[0]
    assert lasso(page, x - 12, y - 12, x + 12, y + 12) == ["Barcode", *map(str, range(50))]
