"""Large jobs: two workers beside one, and time and memory as the number of image files grows tenfold."""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import Table, timed
from PIL import Image
from torch import nn

import epsball

FILES = 20_000


def workers(zoo):
    model, (x, y) = zoo.model("cifar_plain"), zoo.inputs("cifar_plain", 240)
    table = Table(
        "Workers of one thread, with Ray's start", "Workers", "Median distance", "Seconds", "Speed-up"
    )
    threads, times = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for count in (1, 2):
        result, seconds = timed(partial(epsball.audit, model, x, y, norm="l2", workers=count))
        times.append(seconds)
        table.row(count, result.median_distance, seconds, ratio=times[0] / seconds)
    torch.set_num_threads(threads)


def write_photos(zoo, folder):
    """Links to the zoo's photos, as JPEG files of 224 pixels."""
    photos = sorted((zoo.folder / "data/photos").glob("*/*"))
    for number in range(FILES):
        path = folder / f"{number:05}.jpg"
        if number < len(photos):
            Image.open(photos[number]).convert("RGB").resize((224, 224)).save(path)
        else:
            path.hardlink_to(folder / f"{number % len(photos):05}.jpg")


def audit_files(folder, count):
    """In a process of its own. Prints the peak memory above that before the audit, in GB, and the seconds."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 28 * 28, 10))
    audit, idle = epsball.audit, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result, seconds = timed(partial(audit, model, folder, eps=2 / 255, rows=slice(count)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        int(np.sum(result.fooled)), (peak - idle) * (1 if sys.platform == "darwin" else 1024) / 1e9, seconds
    )


def files(zoo):
    table = Table(
        "Image files of 224 pixels, on a small model", "Files", "Broken", "GB above idle", "Seconds"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_photos(zoo, Path(folder))
        for count in (FILES // 10, FILES):
            ran = subprocess.run(
                [sys.executable, __file__, folder, str(count)], check=True, stdout=subprocess.PIPE
            )
            broken, memory, seconds = ran.stdout.split()
            table.row(count, int(broken), float(memory), float(seconds))


def run(zoo, only):
    for part in (workers, files):
        if only in part.__name__:
            part(zoo)


if __name__ == "__main__":
    audit_files(sys.argv[1], int(sys.argv[2]))
