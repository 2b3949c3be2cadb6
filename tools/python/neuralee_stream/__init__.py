"""2-D maps of single-cell data of any size: a thin wrapper over libneuralee."""

from typing import TYPE_CHECKING, Any

__all__ = [
    "NeuralEE",
    "Placement",
    "Selection",
    "attach",
    "info",
    "neuralee",
    "plot",
    "score",
    "select",
    "simulate",
]

if TYPE_CHECKING:
    from ._api import NeuralEE, attach, info, neuralee, plot, score, select, simulate
    from ._library import Placement, Selection
else:
    # The command starts through this package, and must not wait for scikit-learn to load.
    def __getattr__(name: str) -> Any:
        if name == "__version__":
            from ._library import version

            return version()
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _api

        return getattr(_api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
