"""Threads, memory and the way of reading change the cost of a run, and never its result."""

import errno
import json
import re

import h5py
import pytest
from runs import SANITIZED, digests, unshared


def report(out):
    return json.loads((out / "report.json").read_text())


@pytest.mark.parametrize("options", [("--threads", 2), ("--threads", 7, "--io", "pread")], ids=str)
def test_the_same_bytes(runs, out, options):
    runs.finish(out, *options)


@pytest.mark.parametrize("refusal", [errno.ENOSYS, errno.EPERM])
def test_a_kernel_that_refuses_io_uring(small_runs, out, nes, refusal):
    fault = {"uring": refusal}
    facts = nes("info", "--json", small_runs.input, env=small_runs.environment(fault)).stdout
    assert json.loads(facts)["io"] == "pread"
    assert "refuses io_uring" in small_runs.run(out, "--io", "uring", fault=fault, status=1)
    small_runs.finish(out, fault=fault)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_least_budget_is_named_and_holds(runs, out, tmp_path, preset):
    options = ("--preset", preset, "--threads", 16)
    refusal = runs.run(out, *options, "--memory", "16K", status=1)
    least = int(re.search(r"--memory (\d+)M", refusal)[1])
    runs.run(out, *options, "--memory", f"{least - 1}M", status=1)
    runs.run(out, *options, "--memory", f"{least}M")
    runs.run(tmp_path / "ample", *options)
    assert digests(out) == digests(tmp_path / "ample")
    if not SANITIZED:
        assert report(out)["peak_memory_bytes"] <= least << 20


def test_info_predicts_memory_and_disk(runs, out, nes):
    arguments = [runs.input, "--device", "cpu", "--threads", 1, "--epochs", 1, "--refine", 2]
    facts = json.loads(nes("info", "--json", *arguments).stdout)
    assert "#SBATCH --cpus-per-task=1" in facts["sbatch"]
    if not SANITIZED:
        nes(*arguments, "-o", out)
        assert facts["peak_memory_bytes"] == pytest.approx(report(out)["peak_memory_bytes"], 0.2)
        used = sum(path.stat().st_size for path in out.rglob("*"))
        assert used <= facts["disk_bytes"] <= 2 * used


def mock_cgroup(files):
    """Limits at the root of a mock hierarchy, which is an ancestor of every cgroup."""
    writes = "; ".join(f"echo {text} >/sys/fs/cgroup/{name}" for name, text in files.items())
    return unshared("m", f"mount -t tmpfs none /sys/fs/cgroup; {writes}")


LIMITS = {
    "cgroup 2": lambda: mock_cgroup({"memory.max": 20 << 20, "cpu.max": "50000 100000"}),
    "cgroup 1": lambda: mock_cgroup(
        {"memory.limit_in_bytes": 20 << 20, "cpu.cfs_quota_us": 1000, "cpu.cfs_period_us": 1000}
    ),
    "Slurm": lambda: ["env", "SLURM_MEM_PER_CPU=20", "SLURM_CPUS_ON_NODE=1"],
}


@pytest.mark.parametrize("source", LIMITS)
def test_defaults_follow_the_limits(small_runs, out, source):
    messages = small_runs.run(out, prefix=LIMITS[source](), status=1)
    assert ", 1 thread" in messages and "a memory budget of 16 MiB is too small" in messages


@pytest.mark.parametrize("command", ["map", "score", "plot", "gene", "attach"])
def test_commands_on_a_run_name_their_least_budget(runs, out, nes, command):
    run = runs.finished
    words = {
        "map": ["map", run, runs.input, "-o", out],
        "score": ["score", run],
        "plot": ["plot", run, "-o", out],
        "gene": ["plot", run, "--color", gene_of(run), "-o", out],
        "attach": ["attach", run, run / "embedding.h5ad", "-o", out],
    }[command] + ["--device", "cpu"]
    least = int(re.search(r"--memory (\d+)M", nes(*words, "--memory", "8M", status=1).stderr)[1])
    assert not out.exists()
    nes(*words, "--memory", f"{least}M")
    if command == "map" and not SANITIZED:
        assert report(out)["peak_memory_bytes"] <= least << 20


def gene_of(run):
    with h5py.File(run / "model.h5") as model:
        return model["preprocess/gene_names"].asstr()[0]
