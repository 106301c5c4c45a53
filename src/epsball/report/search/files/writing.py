"""Saving a result."""

from pathlib import Path

import numpy as np

from epsball.report.parts.folder import DETAILS, EXAMPLES, PICTURES, SAMPLES
from epsball.report.parts.pictures import has_pictures, picture, picture_names, pixels
from epsball.report.parts.store import write_report
from epsball.report.search.files.samples import samples_csv
from epsball.report.search.files.table_arrays import packed
from epsball.report.search.files.table_sheets import record_sheets
from epsball.report.search.result import Result


def write(result: Result, stage: Path) -> None:
    # NumPy writes to an archive in pieces, so file-backed examples never have to fit in memory.
    np.savez(stage / EXAMPLES, x=result.examples, y=result.samples.label, **sizes(result))
    np.savez_compressed(stage / DETAILS, **details(result))
    if has_pictures(result):
        (stage / PICTURES).mkdir()
        for at, name in picture_names(result).items():
            picture(pixels(result.example(at), result.setup)).save(stage / PICTURES / name, compress_level=1)
    for name, content in record_sheets(result).items():
        (stage / name).write_bytes(content)
    (stage / SAMPLES).write_bytes(samples_csv(result))
    write_report(stage, result.page(), result.summary())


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
