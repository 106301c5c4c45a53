"""Saving a result."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from epsball.report.folder import DETAILS, EXAMPLES, PICTURES, REPORT, SAMPLES, SUMMARY, staged
from epsball.report.page import render
from epsball.report.pictures import has_pictures, picture, picture_names, pixels
from epsball.report.record_arrays import packed
from epsball.report.record_files import record_sheets
from epsball.report.result import Result
from epsball.report.sheet import samples_csv


def save(result: Result, folder: Path, page: Callable[[Any], str] | None = None) -> Path:
    with staged(folder) as stage:
        # NumPy writes to an archive in pieces, so file-backed examples never have to fit in memory.
        np.savez(stage / EXAMPLES, x=result.examples, y=result.samples.label, **sizes(result))
        np.savez_compressed(stage / DETAILS, **details(result))
        if has_pictures(result):
            (stage / PICTURES).mkdir()
            for at, name in picture_names(result).items():
                picture(pixels(result.example(at), result.setup)).save(
                    stage / PICTURES / name, compress_level=1
                )
        for name, content in record_sheets(result).items():
            (stage / name).write_bytes(content)
        (stage / SAMPLES).write_bytes(samples_csv(result))
        (stage / REPORT).write_bytes((page or render)(result).encode(errors="backslashreplace"))
        (stage / SUMMARY).write_text(json.dumps(result.summary(), indent=2, allow_nan=False) + "\n")
    return folder / REPORT


def sizes(result: Result) -> dict:
    return {} if result.sizes is None else {"sizes": result.sizes}


def details(result: Result) -> dict:
    """The arrays that loading needs beside the examples."""
    return {
        **vars(result.samples),
        "trace": result.trace,
        **sizes(result),
        **(result.landscape.arrays() if result.landscape else {}),
        **({} if result.records is None else packed(result.records)),
        **({} if result.mask is None else {"mask": result.mask}),
        **{f"original_{at}": row for at, row in result.originals.items()},
        **({} if result.files is None else {"files": np.array(result.files, dtype=str)}),
    }
