"""The scikit-learn estimator, the scanpy-style function and the other commands."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _inputs, _library
from ._library import AnyPath, Job, Model, Placement, Selection

# The options that bear on placing new cells.
PLACING_OPTIONS = {
    *("use", "feature-type", "genome", "cells-in", "join", "min-counts", "config"),
    *("device", "threads", "memory", "cache-dir", "io", "simd"),
}


class NeuralEE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Maps cells in 2-D, and places new cells on that map.

    `X` is an array, a sparse matrix or a data frame with cells in rows, an AnnData object, a path,
    or a list of paths. The parameters are the options of `neuralee-stream --help`; None keeps
    the preset's value. `lam` is `--lambda`, `random_state` is `--seed`, `options` holds any
    other option by name, and `verbose` prints the program's messages.

    Attributes
    ----------
    embedding_ : float32 array of cells x dims, the places of the training cells.
    report_ : dict, the content of report.json.
    """

    def __init__(
        self,
        dims: int | None = None,
        *,
        method: str | None = None,
        preset: str | None = None,
        use: str | None = None,
        recipe: str | None = None,
        genes: int | str | None = None,
        pcs: int | str | None = None,
        batch: float | str | None = None,
        lam: float | None = None,
        perplexity: float | None = None,
        neighbors: int | str | None = None,
        affinity: str | None = None,
        hidden: Sequence[int] | None = None,
        epochs: int | str | None = None,
        lr: float | None = None,
        refine: int | str | None = None,
        train_on: float | AnyPath | None = None,
        init: AnyPath | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        output: AnyPath | None = None,
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        given = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, given[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _job(self, X: Any, fitting: bool, **more: Any) -> Job:
        given = self.get_params(deep=False)
        verbose, others, seed = map(given.pop, ("verbose", "options", "random_state"))
        if fitting and seed is not None and not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        given |= {"lambda": given.pop("lam"), "seed": seed}
        options = {
            name.replace("_", "-"): value
            for name, value in (*given.items(), *(others or {}).items())
            if value is not None and (fitting or name.replace("_", "-") in PLACING_OPTIONS)
        } | more
        cells = _inputs.from_named(X, options)
        if cells is None:
            array = validate_data(self, X, reset=fitting, **_inputs.ARRAY_RULES)
            names = getattr(X, "columns", None)
            names = names if names is not None and isinstance(names[0], str) else None
            cells = _inputs.from_array(array, feature_ids=names, feature_names=names)
            options.pop("use", None)
        elif fitting:
            # An array that comes later is checked by the library, which knows the features.
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        return Job(cells.source, options | cells.options, verbose)

    def fit(self, X: Any, y: Any = None) -> "NeuralEE":
        """Makes the map of `X`; `y` is ignored."""
        placement, self._model = _library.fit(self._job(X, fitting=True), keep_model=True)
        self.embedding_, self.report_ = placement.places, placement.report
        self._n_features_out = placement.places.shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float32]:
        """Makes the map of `X` and returns it."""
        return self.fit(X).embedding_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _trained_model(self) -> Model:
        check_is_fitted(self)
        if self._model is None:
            raise ValueError("only the method neuralee has a model; use fit_transform")
        return self._model

    def place(self, X: Any, output: AnyPath | None = None) -> Placement:
        """New cells' places, novelty and report, from one pass. `output` gets `map`'s files."""
        placement = self._trained_model().place(self._job(X, fitting=False, output=output))
        if missing := placement.report["missing_genes"]:
            warnings.warn(
                f"{missing} of the model's genes are missing, and count as zeros", stacklevel=2
            )
        return placement

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The places of new cells."""
        return self.place(X).places

    def novelty(self, X: Any) -> NDArray[np.float32]:
        """For each new cell a score that is above 1 if it is unlike the training cells."""
        return self.place(X).novelty

    def save(self, path: AnyPath) -> None:
        """Writes the model as model.h5, which `neuralee-stream map` reads."""
        self._trained_model().save(path)

    @classmethod
    def load(cls, path: AnyPath, **parameters: Any) -> "NeuralEE":
        """An estimator that places cells with a stored model: model.h5, or a run's folder."""
        estimator, model = cls(**parameters), Model.load(path)
        estimator._model, estimator._n_features_out = model, model.dims
        return estimator


def neuralee(
    adata: Any,
    use_rep: str | None = None,
    *,
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str | None = None,
    copy: bool = False,
    **parameters: Any,
) -> Any:
    """Puts the map in `adata.obsm["X_neuralee"]` and its settings in `adata.uns["neuralee"]`.

    It maps `adata.X`, or else `obsm[use_rep]`, `layers[layer]` or `raw`. A backed file is streamed.
    `key_added` replaces both keys. With `copy` it returns a copy in memory and leaves `adata`
    alone. `parameters` are those of `NeuralEE`.
    """
    choices = [
        use_rep and ("X" if use_rep == "X" else f"obsm/{use_rep}"),
        layer and f"layers/{layer}",
        use_raw and "raw",
        parameters.pop("use", None),
    ]
    use, *others = [choice for choice in choices if choice] or ["X"]
    if others:
        raise ValueError("give only one of use_rep, layer and use_raw")
    job = NeuralEE(use=use, **parameters)._job(adata, fitting=True)
    placement, _ = _library.fit(job, keep_model=False)
    if copy:
        adata = adata.to_memory(copy=True)
    settings = placement.report["settings"]
    adata.obsm[key_added or "X_neuralee"] = placement.places
    adata.uns[key_added or "neuralee"] = {
        "params": {"use": use, **settings["preparing"], **settings["method"]}
    }
    return adata if copy else None


def select(X: Any, count: int, **parameters: Any) -> Selection:
    """Picks `count` cells that summarise `X`. `X` and `parameters` are as for `NeuralEE`."""
    return _library.select(NeuralEE(**parameters)._job(X, fitting=True, count=count))


def info(X: Any, **parameters: Any) -> dict[str, Any]:
    """What `X` holds and what a run needs. `X` and `parameters` are as for `NeuralEE`."""
    return _library.ask(NeuralEE(**parameters)._job(X, fitting=True), "info")


def _on_files(*paths: AnyPath, **options: Any) -> Job:
    verbose = options.pop("verbose", False)
    return Job(_inputs.from_paths(paths).source, options, verbose)


def score(run: AnyPath, labels: AnyPath | None = None, **options: Any) -> dict[str, float]:
    """The scores of the map in a run's folder. `labels` is an annotation or a CSV file."""
    return _library.ask(_on_files(run, labels=labels, **options), "score")


def plot(run: AnyPath, color: str | None = None, **options: Any) -> None:
    """Draws a run's map by an annotation or a gene, into its folder or to `output`."""
    _library.write(_on_files(run, color=color, **options), "plot")


def attach(run: AnyPath, h5ad: AnyPath, output: AnyPath, **options: Any) -> None:
    """Copies an h5ad file to `output`, adding a run's map without loading the matrix."""
    _library.write(_on_files(run, h5ad, output=output, **options), "attach")


def simulate(kind: str, output: AnyPath, **options: Any) -> None:
    """Writes a simulated "brain", "tree" or "swiss-roll"."""
    _library.write(_on_files(output=output, **options), "simulate", kind)
