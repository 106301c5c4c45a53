"""A stop sign read as a speed limit: by a faint change, and by a sticker that holds as the view moves.

    python examples/stop_sign.py signs.onnx GTSRB/Final_Training/Images --limit 20

The data is GTSRB (Stallkamp, Schlipsing, Salmen and Igel).
"""

import argparse
from pathlib import Path

import numpy as np

import epsball

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("model", help="anything that epsball loads, such as an .onnx file")
parser.add_argument("data", help="a folder of images for each class, or an .npz with 8-bit x and y")
parser.add_argument("--size", type=int, default=30, help="the side of the model's input, in pixels")
parser.add_argument("--scale", type=float, default=255, help="1 if the model takes values from 0 to 1")
parser.add_argument("--stop", type=int, default=14, help="the class of stop signs")
parser.add_argument("--speed-limit", type=int, default=5, help="the class to reach; GTSRB's 5 is 80 km/h")
parser.add_argument("--limit", type=int, help="attack a sample of this many signs")
parser.add_argument("--out", type=Path, default=Path("stop-sign"))
options = parser.parse_args()

loading = {"scale": options.scale, "resize": (options.size, options.size)}
goal = {"only": options.stop, "target": options.speed_limit, "limit": options.limit}

model = epsball.load_model(options.model, **loading)
faint = epsball.audit(model, options.data, eps=8 / 255, **goal)

# Two bars, above and below the word, in which almost any colour is allowed.
off_centre = abs(np.linspace(-0.5, 0.5, options.size))
bars = np.outer(abs(off_centre - 0.22) < 0.08, off_centre < 0.3)
moving = epsball.load_model(options.model, **loading, vary="shift=1,turn=5,light=0.2")
sticker = epsball.audit(moving, options.data, eps=254 / 255, mask=bars, **goal)

for name, result in {"faint": faint, "sticker": sticker}.items():
    report = result.save(options.out / name)
    print(f"{name}: {result.success_rate:.0%} of {result.inputs} stop signs read as the limit. See {report}")
