"""neuralee.h through ctypes. NES_LIBRARY names another library than the package's own."""

import ctypes
import json
import os
import sys
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

AnyPath = str | os.PathLike[str]

# In the order of nes_type.
TYPES = [np.dtype(code) for code in "f4 f8 f2 i1 i2 i4 i8 u1 u2 u4 u8".split()]  # noqa: SIM905
# By nes_status.
ERRORS = {1: ValueError, 2: ValueError, 3: OSError, 4: MemoryError}
ERROR_BYTES = 1024

Message = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class Matrix(ctypes.Structure):
    _fields_ = [
        *((name, c_int64) for name in ("n_cells", "n_features")),
        *((name, c_void_p) for name in ("values", "indptr", "indices")),
        *((name, c_int) for name in ("value_type", "indptr_type", "index_type")),
        *(
            (name, POINTER(c_char_p))
            for name in ("feature_ids", "feature_names", "cell_names", "feature_types")
        ),
    ]


class Input(ctypes.Structure):
    _fields_ = [("paths", POINTER(c_char_p)), ("n_paths", c_int), ("matrix", POINTER(Matrix))]


class _Monitor(ctypes.Structure):
    _fields_ = [("message", Message), ("progress", c_void_p), ("user", c_void_p)]


class Request(ctypes.Structure):
    _fields_ = [("input", Input), ("options", c_void_p), ("monitor", POINTER(_Monitor))]


class Result(ctypes.Structure):
    _fields_ = [
        ("n_cells", c_int64),
        ("dims", c_int),
        ("places", POINTER(c_float)),
        ("novelty", POINTER(c_float)),
        ("report", c_char_p),
    ]


class _Selection(ctypes.Structure):
    _fields_ = [("count", c_int64), ("rows", POINTER(c_int64)), ("gains", POINTER(c_double))]


_c = ctypes.CDLL(os.environ.get("NES_LIBRARY") or str(Path(__file__).with_name("libneuralee.so")))
_libc = ctypes.CDLL(None)
_c.nes_version.restype = c_char_p
_c.nes_options_create.restype = c_void_p

# As the progress callback, strlen(user) cancels once a flag's byte is set. A callback in Python
# would wait for the GIL at every step.
_IS_FLAG_SET = ctypes.cast(_libc.strlen, c_void_p)


class Placement(NamedTuple):
    """Cells on a map. `novelty` is above 1 for a cell unlike the training cells."""

    places: NDArray[np.float32]
    novelty: NDArray[np.float32]
    report: dict[str, Any]


class Selection(NamedTuple):
    """Summary cells in order of picking: their zero-based rows, and what each one gained."""

    rows: NDArray[np.int64]
    gains: NDArray[np.float64]


def version() -> str:
    return _c.nes_version().decode()


def strings(texts: Iterable[bytes]) -> ctypes.Array[c_char_p]:
    listed = list(texts)
    if any(b"\0" in text for text in listed):
        raise ValueError("a name, path or option holds a NUL character")
    return (c_char_p * len(listed))(*listed)


def _call(function: Any, *arguments: Any) -> None:
    error = ctypes.create_string_buffer(ERROR_BYTES)
    if status := function(*arguments, error):
        raise ERRORS.get(status, RuntimeError)(error.value.decode(errors="replace"))


def _text(value: Any) -> str:
    """A value as the command line spells it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


class Job(NamedTuple):
    """What a call works on. Options whose value is None keep their default."""

    source: Input
    options: Mapping[str, Any]
    verbose: bool = False

    def run(self, function: Any, *outputs: Any) -> None:
        """Calls the library in another thread, which leaves this one free to take Ctrl-C."""
        stop = ctypes.create_string_buffer(2)
        monitor = _Monitor(progress=_IS_FLAG_SET, user=ctypes.addressof(stop))
        if self.verbose:
            monitor.message = Message(
                lambda _, line: print(line.decode(errors="replace"), file=sys.stderr)
            )
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(self._serve, function, monitor, stop, outputs).result()
            finally:
                stop.value = b"!"

    def _serve(self, function: Any, monitor: _Monitor, _stop: Any, outputs: Any) -> None:
        """Holds all that the library borrows, since a second Ctrl-C makes the caller leave."""
        options = c_void_p(_c.nes_options_create())
        if not options:
            raise MemoryError
        try:
            for name, value in self.options.items():
                if value is not None:
                    pair = strings(map(os.fsencode, (name.replace("_", "-"), _text(value))))
                    _call(_c.nes_options_set, options, *pair)
            request = Request(self.source, options, ctypes.pointer(monitor))
            _call(function, byref(request), *outputs)
        finally:
            _c.nes_options_destroy(options)


def _copy(pointer: Any, *shape: int) -> NDArray[Any]:
    return np.ctypeslib.as_array(pointer, shape).copy() if pointer else np.empty(0, np.float32)


def _place(job: Job, function: Any, *outputs: Any) -> Placement:
    result = Result()
    job.run(function, byref(result), *outputs)
    try:
        return Placement(
            _copy(result.places, result.n_cells, result.dims),
            _copy(result.novelty, result.n_cells),
            json.loads(result.report),
        )
    finally:
        _c.nes_result_free(byref(result))


class Model:
    """Owns an nes_model. Its pickle is the bytes of model.h5."""

    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        self.dims: int = _c.nes_model_dims(handle)
        weakref.finalize(self, _c.nes_model_destroy, handle).atexit = False

    @classmethod
    def load(cls, path: AnyPath) -> "Model":
        handle = c_void_p()
        _call(_c.nes_model_load, *strings([os.fsencode(path)]), byref(handle))
        return cls(handle)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Model":
        with tempfile.NamedTemporaryFile(suffix=".h5") as file:
            file.write(stored)
            file.flush()
            return cls.load(file.name)

    def save(self, path: AnyPath) -> None:
        _call(_c.nes_model_save, self._handle, *strings([os.fsencode(path)]))

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.h5")
            self.save(path)
            return Model.from_bytes, (path.read_bytes(),)

    def place(self, job: Job) -> Placement:
        return _place(job, lambda *arguments: _c.nes_transform(self._handle, *arguments))


def fit(job: Job, keep_model: bool) -> tuple[Placement, Model | None]:
    handle = c_void_p()
    placement = _place(job, _c.nes_fit, byref(handle) if keep_model else None)
    return placement, Model(handle) if handle else None


def select(job: Job) -> Selection:
    picked = _Selection()
    job.run(_c.nes_select, byref(picked))
    try:
        return Selection(_copy(picked.rows, picked.count), _copy(picked.gains, picked.count))
    finally:
        _c.nes_selection_free(byref(picked))


def ask(job: Job, command: str) -> dict[str, Any]:
    """For the commands that answer in JSON."""
    text = c_char_p()
    job.run(_c[f"nes_{command}"], byref(text))
    try:
        return json.loads(text.value or b"")
    finally:
        _libc.free(text)


def write(job: Job, command: str, *words: str) -> None:
    """For the commands that only write files. `words` come before the request."""
    before = strings(map(os.fsencode, words))
    job.run(lambda *arguments: _c[f"nes_{command}"](*before, *arguments))
