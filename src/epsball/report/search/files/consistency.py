"""Whether the files that people read agree with the arrays that verification checks."""

from pathlib import Path

import numpy as np
from PIL import Image

from epsball.core.result import Outcome
from epsball.report.parts.folder import PICTURES, SAMPLES, SUMMARY, read_summary
from epsball.report.parts.pictures import picture_names, pixels
from epsball.report.search.files.samples import samples_csv
from epsball.report.search.files.summary import figures
from epsball.report.search.files.table_sheets import record_sheets


def disagreements(folder: Path, outcome: Outcome) -> list[str]:
    """`outcome` is what was loaded from `folder`. Files that were left out of a copy claim nothing."""
    folder = folder.expanduser()
    summary = read_summary(folder)
    found = [
        f"{SUMMARY} gives {name} as {summary.get(name)}, but its samples give {value}."
        for name, value in figures(outcome).items()
        if not name.endswith("_interval") and summary.get(name) != value
    ]
    for name, content in {SAMPLES: samples_csv(outcome), **record_sheets(outcome)}.items():
        if (folder / name).exists() and (folder / name).read_bytes().splitlines() != content.splitlines():
            found.append(f"{name} is not as it was saved.")
    paths = {at: folder / PICTURES / name for at, name in picture_names(outcome).items()}
    altered = [
        path.name
        for at, path in paths.items()
        if path.exists() and not shows(path, pixels(outcome.example(at), outcome.setup))
    ]
    if altered:
        found.append(
            f"Pictures in {PICTURES}/ differ from their examples: {len(altered)}, such as {altered[0]}."
        )
    return found


def shows(path: Path, values: np.ndarray) -> bool:
    try:
        with Image.open(path) as image:
            return np.array_equal(np.atleast_3d(np.asarray(image)), values)
    except OSError:
        return False
