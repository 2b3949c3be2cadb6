"""Whatever stops a run, the same command again gives the bytes of an undisturbed one."""

import collections
import errno
import re
import shutil
import subprocess
import time
from pathlib import Path
from random import Random
from signal import SIGINT, SIGKILL, SIGTERM, SIGUSR1

import pytest
from runs import LONG, RESULTS, STAGE_FILES, digests, some, unshared


def interrupt(runs, out, random, seconds, stage_file):
    """One attempt, ended by the clock or in a write of a stage. Gives its status and messages."""
    signal = random.choice([SIGKILL, SIGTERM])
    fault = {"path": stage_file, "at": random.randint(1, 4), "signal": int(signal)}
    threads = random.randint(1, 4)
    with runs.start(out, "--threads", threads, fault=fault if stage_file else {}) as process:
        try:
            process.wait(None if stage_file else seconds * random.random() ** 2)
        except subprocess.TimeoutExpired:
            process.send_signal(signal)
        messages = process.communicate()[1]
    # Until the program has loaded, SIGTERM still has its default effect.
    assert process.returncode in (0, 75, -SIGKILL) or not messages, messages
    return process.returncode, messages


def test_kills_at_random_moments(runs, out):
    random, endings = Random(5), collections.Counter()
    started = time.monotonic()
    runs.finish(out, fault={})
    seconds = time.monotonic() - started
    while endings.total() < (200 if LONG else 12):
        shutil.rmtree(out)
        for index in sorted(random.sample(range(len(STAGE_FILES)), 12)):
            stage_file = random.choice([STAGE_FILES[index], None])
            status, messages = interrupt(runs, out, random, seconds / 2, stage_file)
            if status == 0:
                break
            stage = re.search('stage "(.*)"', messages)
            endings[stage[1] if stage else f"{status} in {stage_file or 'any stage'}"] += 1
        runs.finish(out, "--threads", random.randint(1, 4))
    print(endings.total(), "kills:", dict(endings))


def test_a_kill_in_every_stage_of_one_run(runs, out):
    for number, path in enumerate(STAGE_FILES):
        fault = {"path": path, "at": 2, "signal": int(SIGKILL)}
        runs.run(out, "--threads", 1 + number % 3, fault=fault, status=-SIGKILL)
        assert not (out / "report.json").exists()
    runs.finish(out)


@pytest.mark.parametrize(
    ("signal", "option", "said"),
    [(SIGTERM, "--epochs", "network has had"), (SIGUSR1, "--refine", "refinement has had")],
)
def test_a_signal_saves_the_steps_that_were_taken(small_runs, out, signal, option, said):
    """No timed checkpoint is ever due, so only the signal can have saved them."""
    endless = (option, 10**6, "--checkpoint-every", 10**6, "--threads", 1)
    for attempt in range(1, 100):
        with small_runs.start(out, *endless) as process:
            messages = process.stderr.readline()  # it handles signals from here on
            time.sleep(0.2 * attempt)
            process.send_signal(signal)
            messages += process.stderr.read()
        assert process.returncode == 75 and "again to resume" in messages
        if re.search(said + " [1-9]", messages):
            return
    pytest.fail(messages)


def test_a_stopped_stage_keeps_its_records(runs, out):
    fault = {"path": "cache/weights", "at": 11, "signal": int(SIGINT)}
    assert 'stage "weights"' in runs.run(out, "--threads", 1, fault=fault, status=75)
    assert "reusing the weights (5 of 17 records)" in runs.finish(out)


FAULTS = [{"errno": errno.EIO}, {"errno": errno.ENOSPC}, {"signal": int(SIGKILL)}]


@pytest.mark.parametrize(("fixture", "part"), [("small_runs", ""), ("runs", "/regions")])
def test_a_fault_at_each_call_in_turn(request, out, fixture, part):
    """Only the larger input has regions."""
    runs = request.getfixturevalue(fixture)
    calls = [(number, call) for number, call in enumerate(runs.calls, 1) if part in call]
    assert {call.split()[0] for _, call in calls} >= {"write", "sync", "rename", "remove"}
    for number, call in some(calls, 1 if part else 12, Random(7)):
        kind = FAULTS[number % 3]
        # Only a file that is no longer needed may fail to go away unnoticed.
        status = {-SIGKILL} if "signal" in kind else {0, 1} if "remove" in call else {1}
        fault = {"path": "/out", "at": number, **kind}
        messages = runs.run(out, "--threads", 1, fault=fault, status=status)
        if status == {1}:
            assert re.search(f"{out}.*(Input/output error|No space left)", messages), call
        if (out / "report.json").exists():
            assert digests(out) == runs.expected, call
        runs.finish(out, "--threads", 1, fault={})
        shutil.rmtree(out)
    print(len(calls), "calls")


def test_faults_while_overwriting_never_mix_two_results(small_runs, out, tmp_path):
    runs, other = small_runs, tmp_path / "other"
    runs.run(other, "--seed", 1)
    shutil.copytree(other, out)
    options = ("--overwrite", "--threads", 1)
    runs.finish(out, *options, fault={"path": "/out", "log": tmp_path / "calls"})
    calls = (tmp_path / "calls").read_text().splitlines()
    numbers = [n for n, call in enumerate(calls, 1) if call.startswith(("remove", "rename"))]
    for number in some(numbers[-16:], 3, Random(1)):
        shutil.rmtree(out)
        shutil.copytree(other, out)
        fault = {"path": "/out", "at": number, "signal": int(SIGKILL)}
        runs.run(out, *options, fault=fault, status=-SIGKILL)
        if (out / "report.json").exists():
            same = (out / "report.json").read_bytes() == (other / "report.json").read_bytes()
            assert digests(out) == (digests(other) if same else runs.expected)
        runs.finish(out, *options)


def test_a_disk_that_is_too_small_is_refused_at_the_start(runs, tmp_path):
    prefix = unshared("m", f"mount -t tmpfs -o size=1M none {tmp_path}")
    assert "more of disk space" in runs.run(tmp_path / "out", prefix=prefix, status=1)


def test_a_write_that_the_system_refuses(runs, out):
    messages = runs.run(out, prefix=["prlimit", "--fsize=300000"], status=1)
    assert re.search(f"{out}/cache/.*File too large", messages)
    runs.finish(out)


def unfinished(runs, out):
    shutil.copytree(runs.finished, out)
    for name in [*RESULTS, "report.json", "report.html"]:
        (out / name).unlink()
    return sorted(path for path in out.glob("*/*") if "neuralee" not in path.name)


def flip(data, random):
    at = random.randrange(16, len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


DAMAGE = {
    "a flipped bit": flip,
    "cut short": lambda data, random: data[: random.randrange(len(data))],
    "rubbish": lambda data, random: random.randbytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_rebuilt(runs, out, damage):
    random = Random(damage)
    for path in unfinished(runs, out):
        path.write_bytes(DAMAGE[damage](path.read_bytes(), random))
    assert "damaged" in runs.finish(out)


def test_each_file_may_vanish(runs, out):
    names = [path.relative_to(runs.finished) for path in sorted(runs.finished.glob("*/*"))]
    for name in some(names, 2, Random(3)):
        unfinished(runs, out)
        (out / name).unlink()
        runs.finish(out)
        shutil.rmtree(out)


def test_a_cache_on_scratch_may_vanish_between_attempts(runs, out, tmp_path):
    scratch = tmp_path / "scratch"
    for path in ["checkpoint/network", "checkpoint/places"]:
        fault = {"path": path, "at": 22, "signal": int(SIGKILL)}  # in the third save
        runs.run(out, "--cache-dir", scratch, fault=fault, status=-SIGKILL)
        shutil.rmtree(scratch)
    assert "refinement has had 1 of" in runs.finish(out, "--cache-dir", scratch)
    assert not (out / "cache").exists()


@pytest.mark.parametrize("name", ["cache/points.0", "checkpoint/network"])
def test_newer_record_files_are_refused_by_name(small_runs, out, name):
    unfinished(small_runs, out)
    data = (out / name).read_bytes()
    newer = data[:8] + (2).to_bytes(8, "little") + data[16:]
    (out / name).write_bytes(newer)
    assert f"{name}: has format version 2" in small_runs.run(out, status=1)
    assert (out / name).read_bytes() == newer


STORED = Path(__file__).parent / "stored"
STORED_RUN = (STORED / "cells.csv", "--pcs=5", "--hidden=8,8", "--epochs=100", "--refine=9000")


def test_a_run_of_format_1_resumes(nes, out):
    shutil.copytree(STORED / "stopped-1", out)
    messages = nes(*STORED_RUN, "-o", out).stderr
    assert "redoing" not in messages and "damaged" not in messages
    assert "the network has had 100 of 100 steps" in messages
    assert "reusing the graph (1 of 1 records)" in messages
    assert re.search(r"refinement has had [1-9]\d* of 9000 steps", messages)


def test_a_result_of_format_1_is_known_as_this_commands_own(nes, out):
    """Its other files are gone, so they are made again, which needs no --overwrite."""
    shutil.copytree(STORED / "finished-1", out)
    assert "recall" in nes("score", out).stdout
    nes(*STORED_RUN, "-o", out)
    assert (out / "embedding.csv").exists()
