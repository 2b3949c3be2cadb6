"""Times every command through the program, the C API and Python, and checks that they agree.

    NES_LIBRARY=build/libneuralee.so PYTHONPATH=tools:tools/python \\
        .venv/bin/python -m bench.commands [--repeats N] [--only ROW,...] INPUT...

The C API is called straight on the shared library, and Python's imports are not timed. All three
write the same files, except from an array: the C API and Python then return the map, while the
program reads a .npy file and writes a run. The array is the PCs of the input's own run.
"""

import argparse
import ctypes
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import neuralee_stream as package
import numpy as np
from neuralee_stream import NeuralEE, _inputs, _library

from bench.output import table

LIBRARY = Path(os.environ["NES_LIBRARY"]).resolve()


class Case(NamedTuple):
    """`words` follow the program's name. `result` is the file to compare, or None for JSON."""

    name: str
    words: list[Any]
    options: dict[str, Any]
    result: str | None
    python: Callable[..., Any]


def through_program(case: Case, options: dict[str, Any]) -> Any:
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [LIBRARY.with_name("neuralee-stream"), *case.words, "-q", *flags]
    asks = ["--json"] if case.result is None else []
    answer = subprocess.run(command + asks, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(answer) if asks else None


def through_c(case: Case, options: dict[str, Any], array: np.ndarray | None = None) -> Any:
    c, error = ctypes.CDLL(str(LIBRARY)), ctypes.create_string_buffer(_library.ERROR_BYTES)
    c.nes_options_create.restype = ctypes.c_void_p

    def call(name: str, *arguments: Any) -> None:
        if c[f"nes_{name}"](*arguments, error):
            sys.exit(error.value.decode())

    command, *paths = case.words if isinstance(case.words[0], str) else ["fit", *case.words]
    first = os.fsencode(paths.pop(0)) if command in ("map", "simulate") else None
    given = ctypes.c_void_p(c.nes_options_create())
    for name, value in options.items():
        call("options_set", given, name.encode(), str(value).encode())
    cells = _inputs.from_paths(paths) if array is None else _inputs.from_array(array)
    request = ctypes.byref(_library.Request(cells.source, given))
    model, text, result = ctypes.c_void_p(), ctypes.c_char_p(), _library.Result()
    if command == "map":
        call("model_load", first, ctypes.byref(model))
        call("transform", model, request, None)
    elif command == "simulate":
        call(command, first, request)
    elif command == "fit":
        call(command, request, None if array is None else ctypes.byref(result), None)
    elif command in ("plot", "attach"):
        call(command, request)
    else:
        call(command, request, None if case.result else ctypes.byref(text))
    answer = json.loads(text.value) if text.value else None
    if result.places:
        answer = np.ctypeslib.as_array(result.places, (result.n_cells, result.dims)).copy()
    ctypes.CDLL(None).free(text)
    c.nes_result_free(ctypes.byref(result))
    c.nes_model_destroy(model)
    c.nes_options_destroy(given)
    return answer


def cases(source: Path, run: Path, array: Path) -> Iterator[Case]:
    """The first leaves its run in `run`, which the others use."""
    csv = "embedding.csv"
    yield Case("embed", [source], {}, csv, lambda **o: NeuralEE(**o).fit(source))
    with h5py.File(run / "model.h5") as model:
        points, genes = model["cells/points"][:], model.get("preprocess/gene_names")
        gene = None if genes is None else genes.asstr()[0]
    np.save(array, points)
    yield Case("array", [array], {}, "embedding.h5ad", lambda: NeuralEE().fit_transform(points))
    yield Case(
        "eigenmaps",
        [array],
        {"method": "eigenmaps"},
        csv,
        lambda **o: NeuralEE(**o).fit(array),
    )
    yield Case(
        "map", ["map", run, source], {}, csv, lambda **o: NeuralEE.load(run).place(source, **o)
    )
    picks = {"count": max(len(points) // 64, 1)}
    yield Case(
        "select",
        ["select", source],
        picks,
        "selection.csv",
        lambda **o: package.select(source, **o),
    )
    yield Case("info", ["info", source], {}, None, lambda: package.info(source))
    beside = source.with_suffix(".labels.csv")
    labels = {"labels": beside} if beside.exists() else {}
    yield Case("score", ["score", run], labels, None, lambda **o: package.score(run, **o))
    yield Case("plot", ["plot", run], labels, "*.svg", lambda **o: package.plot(run, **o))
    if gene:
        colors = {"color": gene}
        yield Case("plot-gene", ["plot", run], colors, "*.svg", lambda **o: package.plot(run, **o))
    h5ad = source if source.suffix == ".h5ad" else run / "embedding.h5ad"
    yield Case("attach", ["attach", run, h5ad], {}, "", lambda **o: package.attach(run, h5ad, **o))
    size = {"cells": len(points)}
    yield Case(
        "simulate", ["simulate", "brain"], size, "", lambda **o: package.simulate("brain", **o)
    )


def digest(case: Case, answer: Any, output: Path) -> str:
    if case.result is None:
        return json.dumps(answer)
    if case.name == "array":
        if not isinstance(answer, np.ndarray):
            with h5py.File(output / case.result) as file:
                answer = file["obsm/X_neuralee"][:]
        return hashlib.sha1(answer).hexdigest()
    with open(next(output.glob(case.result)) if case.result else output, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def clocks() -> np.ndarray:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return np.array([time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)])


def measure(case: Case, repeats: int, run: Path) -> list[str]:
    """A median for each interface, and whether all gave the same result."""
    folder = run.with_name("attempt")
    output = folder / "result"
    options = case.options | ({} if case.result is None else {"output": output})
    array = np.load(case.words[0]) if case.name == "array" else None
    ours = options if array is None else {}
    ways = [
        lambda: through_program(case, options),
        lambda: through_c(case, ours, array),
        lambda: case.python(**ours),
    ]
    times, digests = [], set()
    for way in ways * repeats:
        folder.mkdir()
        started = clocks()
        answer = way()
        times.append(clocks() - started)
        digests.add(digest(case, answer, output))
        if not run.exists():
            output.rename(run)
        shutil.rmtree(folder)
    medians = np.median(np.reshape(times, (repeats, len(ways), 2)), axis=0)
    return [
        *(f"{wall:.2f} ({cpu:.2f})" for wall, cpu in medians),
        "yes" if len(digests) == 1 else "NO",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", type=lambda names: names.split(","), help="such as map,score")
    given = parser.parse_args()
    rows = []
    for source in given.inputs:
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder, "run")
            for case in cases(source, run, Path(folder, "array.npy")):
                if not given.only or case.name in given.only:
                    rows.append([source.name, case.name, *measure(case, given.repeats, run)])
                    print(*rows[-1], file=sys.stderr)
                elif not run.exists():
                    through_program(case, {"output": run})
    header = ["Input", "Command", "Program", "C API", "Python", "Same result"]
    print(table("Every command, in seconds (and CPU seconds)", header, rows))
    return any(row[-1] != "yes" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
