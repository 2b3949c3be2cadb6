"""Several MPI ranks give the bytes of one process, and fail as one."""

import errno
import json
import shutil
import subprocess
from random import Random
from signal import SIGKILL, SIGUSR1

import inputs
import pytest
from runs import STAGE_FILES, TOOLS, digests, some, unshared

PLUG_IN = "libneuralee-mpi.so"


@pytest.fixture
def mpirun(program):
    """Gives the prefix for some ranks, in a network namespace that has loopback alone."""
    if not shutil.which("mpirun") or not (program.parent / PLUG_IN).exists():
        pytest.skip("built without MPI")
    options = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
    options += " --mca btl self,vader --mca odls_base_sigkill_timeout 0"
    isolated = unshared("n", "PATH=$PATH:/usr/sbin; ip link set lo up")
    return lambda count: [*isolated, "mpirun", *options.split(), "-n", count]


def on_rank_1(command):
    """A prefix that runs a shell command first, on that rank alone."""
    return ["sh", "-ec", f'if [ $PMIX_RANK = 1 ]; then {command}; fi; exec "$@"', "sh"]


def complaints(messages):
    return [line for line in messages.splitlines() if line.startswith("neuralee-stream:")]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_any_number_of_ranks_gives_the_same_bytes(runs, out, mpirun, count):
    assert runs.finish(out, prefix=mpirun(count)).count("Done:") == 1
    assert json.loads((out / "report.json").read_text())["ranks"] == count
    assert all((out / f"cache/weights.{rank}").stat().st_size > 1000 for rank in range(count))


def test_more_ranks_than_work(small_runs, out, mpirun):
    small_runs.finish(out, prefix=mpirun(3))


def test_rank_0_sorts_a_table_for_all(small_runs, out, tmp_path, mpirun):
    table = inputs.save(tmp_path / "a.csv", inputs.counts(1100, 32).T.to_csv())
    fault = {"path": "/out/", "rank": 1, "log": tmp_path / "calls"}
    small_runs.run(out, source=table, prefix=mpirun(2), fault=fault)
    assert digests(out)["embedding.csv"] == small_runs.expected["embedding.csv"]
    written = (tmp_path / "calls").read_text()
    assert "points.1" in written and "/rows/" not in written and "-scratch-" not in written


def test_new_cells_are_placed_alike(small_runs, tmp_path, mpirun, nes):
    arguments = ["map", small_runs.finished, small_runs.input, "--device", "cpu", "-o"]
    nes(*arguments, "one")
    command = [*mpirun(2), small_runs.program, *arguments, tmp_path / "two"]
    subprocess.run(list(map(str, command)), check=True, timeout=120)
    for name in ["embedding.csv", "novelty.csv"]:
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_a_rank_killed_in_each_stage_and_another_count_each_time(runs, out, mpirun):
    chosen = some(STAGE_FILES, 3, Random(2))
    for number, path in enumerate(path for path in STAGE_FILES if path in chosen):
        count = 2 + number % 3
        # Rank 0 alone writes checkpoints and results; the last rank always has a record to make.
        rank = count - 1 if path.startswith("cache") else 0
        fault = {"path": path, "at": 2, "signal": int(SIGKILL), "rank": rank}
        runs.run(out, prefix=mpirun(count), fault=fault, status=128 + SIGKILL)
    runs.finish(out, prefix=mpirun(2))


def test_a_checkpoint_resumes_under_another_count(runs, out, mpirun):
    fault = {"path": "checkpoint/places", "at": 12, "signal": int(SIGUSR1)}
    messages = runs.run(out, prefix=mpirun(3), fault=fault, status=75)
    assert len(complaints(messages)) == 1
    assert "refinement has had 2 of 4 steps" in runs.finish(out)


@pytest.mark.parametrize(("rank", "path"), [(1, "cache/graph.1"), (0, "checkpoint/network")])
def test_a_failing_rank_gives_one_message(small_runs, out, mpirun, rank, path):
    fault = {"path": path, "at": 1, "errno": errno.EIO, "rank": rank}
    (message,) = complaints(small_runs.run(out, prefix=mpirun(2), fault=fault, status=1))
    assert path in message and "Input/output error" in message
    small_runs.finish(out)


def test_ranks_with_different_settings(small_runs, out, mpirun):
    prefix = [*mpirun(2), *on_rank_1('set -- "$@" --seed 1')]
    (message,) = complaints(small_runs.run(out, prefix=prefix, status=2))
    assert "different inputs or settings" in message and not out.exists()


def test_ranks_that_do_not_share_the_cache(small_runs, out, tmp_path, mpirun):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    local = f"""set -- unshare -m sh -ec 'mount -t tmpfs none {scratch}; exec "$@"' sh "$@" """
    prefix = [*mpirun(2), *on_rank_1(local)]
    (message,) = complaints(small_runs.run(out, "--cache-dir", scratch, prefix=prefix, status=1))
    assert "rank 1" in message and "all ranks must share the cache" in message


def test_tasks_that_do_not_find_each_other_write_nothing(small_runs, out, mpirun):
    prefix = [*mpirun(1), "env", "OMPI_COMM_WORLD_SIZE=2"]
    assert "2 tasks were started, but MPI found 1" in small_runs.run(out, prefix=prefix, status=1)
    assert not out.exists()


@pytest.mark.usefixtures("mpirun")
def test_ranks_on_separate_hosts(runs, out):
    assert "Ranks: 2" in runs.finish(out, prefix=[TOOLS / "with-hosts"])


def test_a_machine_without_mpi(small_runs, out, program):
    needed = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    assert "libmpi" not in needed
    plug_in = program.parent / PLUG_IN
    hidden = f"for f in $(ldd {plug_in} | grep -o '/[^ ]*libmpi[^ ]*'); do"
    prefix = unshared("mn", f"{hidden} mount --bind /dev/null $f; done")
    two_tasks = [*prefix, "env", "SLURM_STEP_NUM_TASKS=2"]
    assert "MPI cannot be loaded" in small_runs.run(out, prefix=two_tasks, status=1)
    assert not out.exists()
    small_runs.run(out, prefix=prefix)
    assert "finished already" in small_runs.run(out, "--ranks", "alone", prefix=two_tasks)
    assert digests(out) == small_runs.expected
