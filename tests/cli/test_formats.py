"""Each format reads as its specification says, and all give the same map."""

import csv
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from inputs import (
    assert_reads,
    barcodes,
    counts,
    embed,
    h5ad,
    info,
    loom,
    market,
    put_tenx,
    refusal,
    replace,
    save,
    stored,
    tenx,
    text,
    zstandard,
)

FRAME = counts()


def test_public_files_read_as_listed(nes, public_data):
    folder = public_data / "formats"
    with open(folder / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        path, reader = folder / row["path"], row["reader"]
        if row["sum"] == "NA":
            assert "has no matrix X" in refusal(nes, path)
            continue
        options = ["--feature-type", "all"] if "gex_only=False" in reader else []
        if "genome=" in reader:
            options = ["--genome", reader.split("genome=")[1].rstrip(")")]
        facts = info(nes, path, *options)
        got = facts["cells"], facts["features"], facts["nonzeros"]
        assert got == (int(row["cells"]), int(row["genes"]), int(row["nonzeros"])), path
        assert facts["sum"] == pytest.approx(float(row["sum"]), rel=1e-6), path
        assert facts["first_cell"] == row["first_barcode"].replace("(none)", "0"), path
        assert row["first_gene"] in (facts.get("first_feature"), "(none)"), path


def test_every_format_gives_the_same_map(nes, tmp_path):
    frame = counts(1100, 40)  # more than one span of cells
    dense = h5ad(tmp_path / "dense.h5ad", frame, np.asarray)
    tall = h5ad(tmp_path / "tall.h5ad", frame, np.asarray)
    paths = [
        tenx(tmp_path / "v3.h5", frame),
        tenx(tmp_path / "v2.h5", frame, group="mm10"),
        h5ad(tmp_path / "csr.h5ad", frame, compression="lzf"),
        h5ad(tmp_path / "csc.h5ad", frame, sp.csc_matrix, "gzip"),
        dense,
        replace(tall, "X", stored(dense, "X"), chunks=(700, 7), compression="gzip", fillvalue=9),
        loom(tmp_path / "a.loom", frame),
        market(tmp_path / "market", frame, suffix=".gz", shuffled=True),
        save(tmp_path / "columns.tsv.gz", frame.T.to_csv(sep="\t")),
        save(tmp_path / "rows.csv", frame.to_csv()),
    ]
    maps = []
    for path in paths:
        embed(nes, tmp_path, path)
        maps.append((tmp_path / "out" / "embedding.csv").read_bytes())
        assert maps[-1] == maps[0], path


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "u8", "f2", "f8", ">i2", ">f4", "?"])
def test_value_types(nes, tmp_path, dtype):
    path = h5ad(tmp_path / "a.h5ad", FRAME)
    replace(path, "X/data", stored(path, "X/data").astype(dtype), shuffle=True, compression="gzip")
    assert_reads(nes, FRAME > 0 if dtype == "?" else FRAME, path)


@pytest.mark.parametrize(
    "options", [{"fletcher32": True}, {"scaleoffset": 0}, {"compression": "lzf", "chunks": (7,)}]
)
@pytest.mark.parametrize("io", ["auto", "pread"])
def test_filters(nes, tmp_path, options, io):
    path = tenx(tmp_path / "a.h5", FRAME)
    replace(path, "matrix/data", stored(path, "matrix/data"), **options)
    assert_reads(nes, FRAME, path, "--io", io)


def test_zstandard(nes, tmp_path):
    path = tenx(tmp_path / "a.h5", FRAME)
    assert_reads(nes, FRAME, zstandard(zstandard(path, "matrix/data"), "matrix/barcodes"))


@pytest.mark.parametrize("options", [{"libver": ("v110", "v110")}, {"userblock_size": 1024}])
def test_other_hdf5_layouts(nes, tmp_path, options):
    assert_reads(nes, FRAME, tenx(tmp_path / "a.h5", FRAME, file_options=options))
    with h5py.File(tmp_path / "a.loom", "w", **options) as file:
        file.create_dataset("matrix", data=FRAME.T, chunks=(8, 16), compression="gzip")
    assert_reads(nes, pd.DataFrame(FRAME.to_numpy()), "a.loom")


def test_external_links(nes, tmp_path):
    whole = h5ad(tmp_path / "whole.h5ad", FRAME, compression="gzip")
    with h5py.File(h5ad(tmp_path / "link.h5ad", FRAME * 0), "r+") as file:
        del file["X"]
        file["X"] = h5py.ExternalLink(whole.name, "X")
    assert_reads(nes, FRAME, "link.h5ad")


def test_reading_needs_no_lock_and_writes_nothing_beside_the_input(nes, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    path = h5ad(folder / "a.h5ad", FRAME, sp.csc_matrix)
    before = folder.stat().st_mtime_ns
    with h5py.File(path, "r+"):
        assert_reads(nes, FRAME, path)
    assert folder.stat().st_mtime_ns == before


def test_genomes(nes, tmp_path):
    human, mouse = FRAME.iloc[:50, :10], FRAME.iloc[:19:-1, 10:]
    with h5py.File(tmp_path / "old.h5", "w") as file:
        put_tenx(file, "hg19", human)
        put_tenx(file, "mm10", mouse)
    assert_reads(nes, pd.concat([human, mouse], axis=1).fillna(0), "old.h5")
    assert_reads(nes, mouse, "old.h5", "--genome", "mm10")
    assert "10 hg19, 20 mm10" in refusal(nes, "old.h5", "--genome", "rn6")
    new = tenx(tmp_path / "new.h5", FRAME, genomes=["hg19"] * 10 + ["mm10"] * 20)
    assert_reads(nes, FRAME, new)
    assert_reads(nes, FRAME.iloc[:, 10:], new, "--genome", "mm10")


def droplets(n_empty, ambient):
    rng = np.random.default_rng(1)
    depths = np.r_[rng.lognormal(8, 0.5, 150), rng.gamma(2, ambient / 2, n_empty)]
    order = rng.permutation(len(depths))
    values = rng.poisson(np.outer(depths[order], rng.dirichlet(np.ones(40))))
    return pd.DataFrame(values, barcodes(len(depths)), counts(1, 40).columns), order < 150


@pytest.mark.parametrize("ambient", [1, 40])
def test_empty_droplets_are_left_out(nes, tmp_path, ambient):
    frame, cells = droplets(3000, ambient)
    path = tenx(tmp_path / "raw.h5", frame)
    assert_reads(nes, frame[cells], path)
    assert "leaving out 3000 of 3150 barcodes" in nes("info", path).stderr
    assert_reads(nes, frame, path, "--min-counts", 0)
    assert_reads(nes, frame[frame.sum(axis=1) >= 3], path, "--min-counts", 3)


def test_annotations_follow_the_cells_that_are_kept(nes, tmp_path):
    frame, cells = droplets(3000, 5)
    path = h5ad(tmp_path / "raw.h5ad", frame, np.asarray, obs={"row": np.arange(len(frame))})
    obs = embed(nes, tmp_path, path).obs
    assert list(obs.index) == list(frame.index[cells])
    assert list(obs["row"]) == list(np.flatnonzero(cells))


def test_filtered_and_shallow_matrices_keep_every_row(nes, tmp_path):
    rng = np.random.default_rng(2)
    for median, spread in [(3000, 1.2), (60, 0.9)]:
        depths = rng.lognormal(np.log(median), spread, 2000) * (rng.random(2000) > 0.05)
        values = rng.poisson(np.outer(depths, np.full(30, 1 / 30)))
        frame = pd.DataFrame(values, barcodes(2000), FRAME.columns)
        assert_reads(nes, frame, tenx(tmp_path / "a.h5", frame))


def test_use_chooses_the_matrix(nes, tmp_path):
    values = FRAME.to_numpy()
    latent = pd.DataFrame(values[:, :3] - 0.5, FRAME.index, ["a", "b", "c"])
    obsm = {"X_pca": latent.to_numpy(), "frame": latent}
    raw = {"X": sp.csr_matrix(values[:, :7] * 3.0), "var": pd.DataFrame(index=FRAME.columns[1:8])}
    layers = {"twice": sp.csc_matrix(2 * values)}
    path = h5ad(tmp_path / "a.h5ad", FRAME, layers=layers, obsm=obsm, raw=raw)
    assert_reads(nes, 2 * FRAME, path, "--use", "layers/twice")
    assert_reads(nes, latent, path, "--use", "obsm/frame")
    assert_reads(nes, latent.set_axis(pd.RangeIndex(3), axis=1), path, "--use", "obsm/X_pca")
    thrice = pd.DataFrame(values[:, :7] * 3, FRAME.index, FRAME.columns[1:8])
    assert_reads(nes, thrice, path, "--use", "raw")
    assert "X, raw, layers/twice, obsm/X_pca" in refusal(nes, path, "--use", "layers/counts")
    assert "--use raw" in refusal(nes, tenx(tmp_path / "a.h5", FRAME), "--use", "raw")


def test_annotations_of_every_encoding_carry_through(nes, tmp_path):
    turn = np.arange(len(FRAME)) % 3
    obs = {
        "category": pd.Categorical.from_codes(turn - 1, ["z", "é", "unused"], ordered=True),
        "text": np.array([f"cell {i}" for i in range(len(FRAME))], object),
        "integer": turn - (1 << 40),
        "real": np.where(turn, turn / 3, np.nan),
        "flag": turn > 0,
        "some integers": pd.array([t or None for t in turn], "Int64"),
        "some flags": pd.array([[None, True, False][t] for t in turn], "boolean"),
    }
    got = embed(nes, tmp_path, h5ad(tmp_path / "a.h5ad", FRAME, compression="lzf", obs=obs)).obs
    assert got["category"].cat.ordered
    assert list(got["category"].cat.categories) == ["z", "é", "unused"]
    for name, values in obs.items():
        assert [None if pd.isna(x) else x for x in got[name]] == [
            None if pd.isna(x) else x for x in values
        ], name


def test_annotations_of_old_files(nes, tmp_path):
    codes = np.arange(len(FRAME), dtype="i1") % 2
    with h5py.File(tmp_path / "0.6.h5ad", "w") as file:
        file["X"] = FRAME
        file["obs"] = np.rec.fromarrays([text(FRAME.index), codes], names="index,kind")
        file["var"] = np.rec.fromarrays([text(FRAME.columns)], names="index")
        file["obsm"] = np.array([(row,) for row in FRAME.to_numpy()], [("X_pca", "f4", (30,))])
        file["uns/kind_categories"] = text("BT")
    with h5py.File(tmp_path / "0.7.h5ad", "w") as file:
        file["X"], file["obs/name"], file["obs/kind"] = FRAME, text(FRAME.index), codes
        file["obs/__categories/kind"] = text("BT")
        file["obs"].attrs["_index"] = "name"
    for arguments in [("0.6.h5ad", "--use", "obsm/X_pca"), ("0.7.h5ad",)]:
        obs = embed(nes, tmp_path, *arguments).obs
        assert list(obs.index) == list(FRAME.index)
        assert list(obs["kind"]) == ["B", "T"] * 30


def test_loom_2_entities_and_layers(nes, tmp_path):
    frame = FRAME.rename(index={FRAME.index[0]: "é&细🧬"}, columns={"Rpl0": "βTub"})
    path = loom(tmp_path / "a.loom", frame, version=2)
    assert_reads(nes, frame, path)
    with h5py.File(path, "r+") as file:
        file["layers/spliced"] = 2 * frame.T
    assert_reads(nes, 2 * frame, path, "--use", "layers/spliced")


@pytest.mark.parametrize("order", "CF")
def test_npy(nes, tmp_path, order):
    values = np.random.default_rng(0).normal(size=(40, 5)).astype("f8", order=order)
    np.save(tmp_path / "a.npy", values)
    assert_reads(nes, pd.DataFrame(values), "a.npy")
    assert_reads(nes, pd.DataFrame(values.T), "a.npy", "--cells-in", "columns")
    values[31, 2] = np.nan
    np.save(tmp_path / "a.npy", values)
    assert "cell 31, feature 2 is NaN" in refusal(nes, "a.npy")


def test_market_as_other_programs_write_it(nes, tmp_path):
    folder = market(tmp_path / "m", FRAME)
    matrix = folder / "matrix.mtx"
    plain = matrix.read_text()
    for variant in [plain.replace("\n", "\r\n"), plain.replace(" ", "  ") + "\n\n", plain[:-1]]:
        save(matrix, variant)
        assert_reads(nes, FRAME, folder)
    values = "".join(f"{value:e}\n" for value in FRAME.to_numpy().ravel())
    save(matrix, "%%MatrixMarket matrix array real general\n30 60\n" + values)
    assert_reads(nes, FRAME, matrix)
    save(folder / "barcodes.tsv", "\n".join(FRAME.index) + "\n  \n\n")
    assert_reads(nes, FRAME, folder)
    (folder / "barcodes.tsv").unlink()
    assert "no barcodes.tsv" in refusal(nes, folder)
    numbered = pd.DataFrame({"x": FRAME.index}, range(1, 61))
    for corner in ("", False):
        save(folder / "barcodes.csv", numbered.to_csv(index_label=corner))
        assert_reads(nes, FRAME, folder)


def test_several_inputs_are_one_data_set(nes, tmp_path):
    frame = counts(90)
    whole = embed(nes, tmp_path, tenx(tmp_path / "whole.h5", frame))
    extra = frame.iloc[40:, ::-1].assign(Gfp=7)
    paths = tenx(tmp_path / "a.h5", frame[:40]), h5ad(tmp_path / "b.h5ad", extra, obs={"age": 3})
    joined = embed(nes, tmp_path, *paths)
    assert np.array_equal(joined.obsm["X_neuralee"], whole.obsm["X_neuralee"])
    assert list(joined.obs_names) == list(frame.index)
    assert list(joined.obs["sample"]) == ["a"] * 40 + ["b"] * 50
    assert list(joined.obs["age"].fillna(0)) == [0] * 40 + [3] * 50
    assert "30 features that all inputs share and leaving out 1" in nes("info", *paths).stderr
    assert_reads(nes, pd.concat([frame[:40], extra]).fillna(0), *paths, "--join", "all")
    other = tenx(tmp_path / "c.h5", frame.add_prefix("x"))
    assert "share no feature" in refusal(nes, paths[0], other)


def test_samples_with_the_same_file_name_and_barcodes(nes, tmp_path):
    for sample in ("day1", "day2"):
        (tmp_path / sample / "outs").mkdir(parents=True)
        tenx(tmp_path / sample / "outs" / "matrix.h5", FRAME)
    obs = embed(nes, tmp_path, "day1/outs/matrix.h5", "day2/outs/matrix.h5").obs
    assert list(obs.index) == [f"day{day}_{name}" for day in "12" for name in FRAME.index]


def test_cell_names_stay_text(nes, tmp_path):
    names = ["a,b", 'say "x"', "细胞 é", "=1+1", "@SUM(A1)", "-2+3", "007", "NA"]
    frame = FRAME.set_axis(names + list(FRAME.index[len(names) :]))
    assert list(embed(nes, tmp_path, save(tmp_path / "a.csv", frame.to_csv())).obs_names) == list(
        frame.index
    )
    with open(tmp_path / "out" / "embedding.csv", newline="", encoding="utf-8") as file:
        written = [row[0] for row in csv.reader(file)][1 : len(names) + 1]
    assert written == ["'" + name if name[0] in "=@-" else name for name in names]


def test_bytes_that_are_not_utf_8_are_spelt_out(nes, tmp_path):
    frame = FRAME.rename(index={FRAME.index[0]: r"caf\xe9"}, columns={"Rpl0": r"\xb5Tub"})
    path = tenx(tmp_path / "a.h5", FRAME)
    replace(path, "matrix/barcodes", np.array([b"caf\xe9", *text(FRAME.index[1:])]))
    replace(path, "matrix/features/name", np.array([b"\xb5Tub", *text(FRAME.columns[1:])]))
    assert_reads(nes, frame, path)
    assert list(embed(nes, tmp_path, path).obs_names) == list(frame.index)


def test_genes_without_an_identifier_join_by_name(nes, tmp_path):
    def sample(name, frame):
        ids = ["" if gene in ("Rpl1", "Rpl2") else gene for gene in frame.columns]
        return replace(tenx(tmp_path / name, frame), "matrix/features/id", text(ids))

    whole = embed(nes, tmp_path, sample("whole.h5", FRAME))
    joined = embed(nes, tmp_path, sample("a.h5", FRAME[:20]), sample("b.h5", FRAME.iloc[20:, ::-1]))
    assert np.array_equal(joined.obsm["X_neuralee"], whole.obsm["X_neuralee"])


def test_missing_truncated_and_wrong_files(nes, tmp_path):
    np.save(tmp_path / "a.npy", FRAME)
    whole = [
        tenx(tmp_path / "a.h5", FRAME),
        tmp_path / "a.npy",
        save(tmp_path / "a.csv.gz", FRAME.to_csv()),
        market(tmp_path / "m", FRAME) / "matrix.mtx",
    ]
    for path in whole:
        os.truncate(path, path.stat().st_size * 2 // 3)
    h5py.File(tmp_path / "other.h5", "w").close()
    np.savez(tmp_path / "a.npz", FRAME)
    np.save(tmp_path / "cube.npy", np.ones((2, 3, 4)))
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    causes = dict.fromkeys(whole, "truncated") | {
        tmp_path / "absent.h5": "No such file",
        tmp_path / "other.h5": "not a 10x, h5ad or loom",
        tmp_path / "a.npz": "zip archive",
        tmp_path / "cube.npy": "(2, 3, 4)",
        tmp_path / "pipe": "is a pipe",
        tmp_path / "folder": "without a Matrix Market file",
        save(tmp_path / "empty.csv", ""): "is empty",
        save(tmp_path / "a.rds.gz", b"X\n\0\0\0\3"): "R data file",
        save(tmp_path / "notes.txt", "Dear reader,\nhello\n"): "not a table of numbers",
    }
    for path, cause in causes.items():
        message = refusal(nes, path)
        assert path.name in message and cause in message, message


def test_a_damaged_chunk_is_refused(nes, tmp_path):
    path = tenx(tmp_path / "a.h5", FRAME)
    with h5py.File(path) as file:
        chunk = file["matrix/data"].id.get_chunk_info(0)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 4
    path.write_bytes(content)
    assert "matrix/data: cannot decode" in refusal(nes, path)
