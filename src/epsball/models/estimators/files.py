"""Estimators from files that hold no code: skops' format, and XGBoost's and LightGBM's own."""

from pathlib import Path
from typing import Any

from epsball.core.errors import InputError
from epsball.models.wording import explaining, need, some

# skops vouches for most of these libraries' types. The rest are trusted here as the libraries themselves are.
LIBRARIES = ("sklearn.", "xgboost.", "lightgbm.")
PLAIN = ("collections.OrderedDict", "collections.defaultdict", "numpy.dtype", "functools.partial")


def read_estimator(path: Path, trust: bool) -> Any:
    mend = "Give a file written by skops.io.dump, or by the save_model of XGBoost or LightGBM."
    with explaining(f"Cannot read a model from {path}", mend):
        with path.open("rb") as file:
            start = file.read(6)
        if path.suffix.lower() == ".skops":
            return read_skops(path, trust)
        if start.startswith(b"\x80"):
            raise InputError(f"{path} is a pickle, which can run code. Name it .pkl, and add --trust.")
        if start.startswith(b"tree"):
            return need("lightgbm", "tables").Booster(model_file=path)
        booster = need("xgboost", "tables").Booster()
        booster.load_model(bytearray(path.read_bytes()))  # from a path, the suffix would choose the format
        return booster


def read_skops(path: Path, trust: bool) -> Any:
    skops = need("skops.io", "tables")
    types = skops.get_untrusted_types(file=path)
    if not trust and (foreign := [name for name in types if not vouched_for(name)]):
        raise InputError(
            f"{path} needs {some(foreign)}, which could run any code. If you trust the file, add --trust."
        )
    return skops.load(path, trusted=types)


def vouched_for(name: str) -> bool:
    """Classes of the libraries, but not their functions: a FunctionTransformer would call one of those."""
    own = name.startswith(LIBRARIES) and ".externals." not in name
    return name in PLAIN or (own and name.rpartition(".")[2].lstrip("_")[:1].isupper())
