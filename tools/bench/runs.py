"""Run a method on a data set, once: each result is kept in WORK/runs/DATA/METHOD-SEED.

A result stands until its input changes or, for neuralee-stream, the program or its options do.
Its stamp is written last, so an interrupted run is never taken for a result.
"""

import hashlib
import json
import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from bench import scores, structure
from bench.datasets import Datasets, Unavailable, read_labels, read_map
from bench.peers import read_points

SHORT_RUN_SECONDS = 10
COMPILING_RUN_SECONDS = 100  # below this, filling Numba's cache may be much of a peer's first run


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    options: tuple[str, ...] | None = None  # None for a peer
    cold: bool = False


def ours(suffix: str, options: str, cold: bool = False) -> Method:
    title = f"neuralee-stream `{options}`" + (", cold cache" if cold else "")
    return Method(f"ours-{suffix}", title, tuple(options.split()), cold)


OURS = Method("ours", "neuralee-stream", ("--device", "cpu"))
UMAP = Method("umap", "umap-learn")
UMAP_FAST = Method("umap-fast", "umap-learn, 0.6 pipeline")
TSNE = Method("tsne", "openTSNE")


@dataclass(frozen=True)
class Result:
    data: str
    method: Method
    folder: Path
    outcome: str  # done, stopped (at the time limit) or failed
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def has_map(self) -> bool:
        return (self.folder / "embedding.npy").exists()

    def places(self) -> np.ndarray:
        return np.load(self.folder / "embedding.npy")

    def report(self) -> dict[str, Any]:
        return read_json(self.folder / "report.json")


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def set_page_cache(path: Path, cold: bool) -> None:
    with open(path, "rb") as file:
        if cold:
            os.fsync(file.fileno())  # dirty pages would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        else:
            while file.read(1 << 24):
                pass


def time_command(command: list[str], folder: Path, limit_seconds: float) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # neuralee-stream would resume from what is there
    folder.mkdir(parents=True)
    times = folder / "stopwatch.json"
    stopwatch = [sys.executable, "-m", "bench.stopwatch", str(times), str(limit_seconds)]
    with open(folder / "log.txt", "w") as log:
        subprocess.run(stopwatch + command, stdout=log, stderr=log, check=True)
    return read_json(times)


@dataclass(frozen=True)
class Bench:
    work: Path
    datasets: Datasets
    only: list[str]  # patterns of the methods that may be run; the others are only looked up
    wanted_data: list[str]
    options: list[str]
    judge: Path | None
    limit_seconds: float
    again: bool

    def wants(self, data: str) -> bool:
        return any(fnmatch(data, pattern) for pattern in self.wanted_data)

    def results(
        self, data: str, methods: Iterable[Method], seeds: int = 1, timed: bool = False
    ) -> list[Result]:
        """The results there are or can be made. `timed` refuses those of the quality report."""
        found = []
        for method in methods if self.wants(data) else ():
            try:
                found += [self._result(data, method, seed, timed) for seed in range(seeds)]
            except Unavailable as reason:
                print(f"benchmark: no {method.name} on {data}: {reason}", file=sys.stderr)
        return [result for result in found if result is not None]

    def scores(self, result: Result) -> dict[str, float]:
        scorer = digest(self.judge or Path(scores.__file__))
        return self._kept(result, f"scores-{scorer[:8]}.json", self.score_map)

    def structure(self, result: Result) -> dict[str, float]:
        checker = digest(Path(structure.__file__))
        return self._kept(result, f"structure-{checker[:8]}.json", self.check_map)

    def score_map(self, data: str, places: np.ndarray) -> dict[str, float]:
        score = runpy.run_path(str(self.judge))["judge"] if self.judge else scores.score
        path = self.datasets.points(data)
        return score(read_points(path), read_labels(path), places)

    def check_map(self, data: str, places: np.ndarray) -> dict[str, float]:
        return structure.check(read_labels(self.datasets.points(data)), places)

    def stamp(self, data: str, method: Method) -> dict[str, Any]:
        status = self._input(data, method).stat()
        stamp: dict[str, Any] = {"input": [status.st_size, status.st_mtime_ns]}
        if method.options is not None:
            if not self.datasets.program.exists():
                raise Unavailable(f"build {self.datasets.program} first")
            program = self.datasets.program
            files = [program, *sorted(program.parent.glob("libneuralee.so*"))]
            stamp["program"] = [digest(file) for file in files if file.is_file()]
            stamp["options"] = self.options
        return stamp

    def _kept(
        self, result: Result, name: str, measure: Callable[[str, np.ndarray], dict[str, float]]
    ) -> dict[str, float]:
        path = result.folder / name
        if not path.exists():
            path.write_text(json.dumps(measure(result.data, result.places())))
        return read_json(path)

    def _input(self, data: str, method: Method) -> Path:
        from_source = method.options is not None or method.name == "scanpy"
        return self.datasets.source(data) if from_source else self.datasets.points(data)

    def _result(self, data: str, method: Method, seed: int, timed: bool) -> Result | None:
        folder = self.work / "runs" / data / f"{method.name}-{seed}"
        may_run = any(fnmatch(method.name, pattern) for pattern in self.only)
        kept = read_json(folder / "stamp.json")
        if not (kept or may_run):
            return None
        stamp = self.stamp(data, method)
        fresh = kept.get("stamp") == stamp and (kept["timed"] or not timed)
        if may_run and (self.again or not fresh):
            print(f"benchmark: {method.name} on {data}, seed {seed}", file=sys.stderr)
            kept = {"stamp": stamp, "timed": timed}
            kept["times"] = self._run(self._input(data, method), method, seed, folder, timed)
            if kept["times"]["outcome"] == "failed":
                print(f"benchmark: it failed; see {folder / 'log.txt'}", file=sys.stderr)
            else:
                (folder / "stamp.json").write_text(json.dumps(kept))
        elif not fresh:
            return None
        return Result(data, method, folder, **kept["times"])

    def _run(
        self, source: Path, method: Method, seed: int, folder: Path, timed: bool
    ) -> dict[str, Any]:
        out = folder / "out"
        if method.options is None:
            command = [sys.executable, "-m", "bench.peers", method.name, source, folder, seed]
        else:
            command = [self.datasets.program, source, "-o", out, "--seed", seed]
            command += [*method.options, *self.options]

        def once() -> dict[str, Any]:
            set_page_cache(source, method.cold)
            return time_command(list(map(str, command)), folder, self.limit_seconds if timed else 0)

        times = once()
        if timed and times["outcome"] == "done":
            if times["seconds"] < SHORT_RUN_SECONDS:
                times = sorted([times, once(), once()], key=lambda run: run["seconds"])[1]
            elif method.options is None and times["seconds"] < COMPILING_RUN_SECONDS:
                times = once()
        if method.options is not None and times["outcome"] == "done":
            np.save(folder / "embedding.npy", read_map(out / "embedding.csv"))
            (out / "report.json").rename(folder / "report.json")
        shutil.rmtree(out, ignore_errors=True)
        return times
