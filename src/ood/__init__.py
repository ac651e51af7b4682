"""A feature store and evaluation toolkit for frozen image and video encoders.

>>> import ood
>>> store = ood.extract_features("dino-small", "path/to/class-folders")
>>> ood.probe(store, classifier="proto", episodes=600).to_polars()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ood.version import __version__ as __version__

if TYPE_CHECKING:
    from ood.errors import OodError as OodError
    from ood.extract.api import check_data as check_data
    from ood.extract.api import extract_features as extract_features
    from ood.plotting import plot as plot
    from ood.probing import probe as probe
    from ood.protocols.cka import cka as cka
    from ood.report.build import write_report as write_report
    from ood.report.compare import compare as compare
    from ood.results.predictions import import_predictions as import_predictions
    from ood.results.result import Result as Result
    from ood.store.exporting import export_features as export_features
    from ood.store.find import open_store as open_store
    from ood.store.importing import import_features as import_features
    from ood.store.read import Store as Store
    from ood.store.removing import remove_stores as remove_stores
    from ood.store.sharing import list_stores as list_stores
    from ood.store.sharing import pull as pull
    from ood.store.sharing import push as push
    from ood.store.verifying import verify as verify
    from ood.study.run import run_study as run_study

# Imports are most of a short command's time, so each name loads its module when first used.
_HOMES = {
    "OodError": "errors",
    "Result": "results.result",
    "Store": "store.read",
    "check_data": "extract.api",
    "cka": "protocols.cka",
    "compare": "report.compare",
    "export_features": "store.exporting",
    "extract_features": "extract.api",
    "import_features": "store.importing",
    "import_predictions": "results.predictions",
    "list_stores": "store.sharing",
    "open_store": "store.find",
    "plot": "plotting",
    "probe": "probing",
    "pull": "store.sharing",
    "push": "store.sharing",
    "remove_stores": "store.removing",
    "run_study": "study.run",
    "verify": "store.verifying",
    "write_report": "report.build",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ood' has no attribute {name!r}")
    return getattr(import_module(f"ood.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
