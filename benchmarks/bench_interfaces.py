"""Every command as a process of its own, and the playground in a browser, beside the same job in Python.

A command cannot be quicker than starting Python with the model and then making the call, so it is held
against their sum. What it adds is epsball's own imports, the pictures of why attacks work, and the report.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import unseen
from harness import Table, timed
from PIL import Image

import epsball

FEW, MANY, OTHERS = 40, 500, 100
EPSBALL = [sys.executable, "-m", "epsball"]
MODEL_FILE = """
from pathlib import Path
import torch

def net():
    return torch.load(Path(__file__).with_suffix(".pt"), weights_only=False)

def train(x, y, seed):
    from epsball.training.loop import fit
    return fit(net().requires_grad_(), x, y, epochs=2, generator=torch.Generator().manual_seed(seed))
"""
CASES = {"ViT": "ViT", "signal": "signal", "table": "wide table"}
FLAGS = {"non_members": "non-members", "substitutes": "substitute"}  # where they differ from Python's names
# The model, the smallest job's inputs, and the options. extract and chain train as long for few as for many.
COMMANDS = {
    "audit": ("signal", 1, {"eps": 0.02}),
    "attack": ("ViT", 1, {"method": "fgsm", "eps": "16/255"}),
    "verify": ("signal", 1, {}),
    "compare": ("signal", 1, {}),
    "transfer": ("signal", 1, {"eps": 0.05, "substitutes": "signal_net.py:net"}),
    "extract": ("table", MANY, {"pool": "table-others.npz", "queries": 30}),
    "membership": ("signal", FEW, {"train": "signal_net.py:train", "shadows": 4}),
    "harden": ("signal", FEW, {"eps": 0.05, "epochs": 1, "method": "fast"}),
    "chain": ("table", MANY, {"eps": 0.05, "shadows": 4, "queries": 6000}),
}


def process(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr}")


def warm(call):
    """Its seconds. A short call is made twice, since the first may have paid for imports."""
    first = timed(call)[1]
    return first if first > 3 else min(first, timed(call)[1])


@cache
def written(name):
    """Puts the model and its data into the working folder, as a user has them, and gives MODEL."""
    model, x, y = unseen.case(CASES[name], MANY + OTHERS)
    x = (x * 255).round().byte() if x.ndim == 4 else x
    torch.save(model, f"{name}_net.pt")
    Path(f"{name}_net.py").write_text(MODEL_FILE)
    for part, rows in {"others": slice(MANY, None), **{n: slice(n) for n in (1, FEW, MANY)}}.items():
        np.savez(f"{name}-{part}.npz", x=x[rows].numpy(), y=y[rows].numpy())
    return f"{name}_net.py:net"


@cache
def start_up(code):
    return timed(partial(process, sys.executable, "-c", code))[1]


@cache
def saved(name, count):
    """The folder of a result, for the commands that read one."""
    result = epsball.attack(written(name), f"{name}-{count}.npz", **COMMANDS["attack"][2])
    return str(result.save(f"{name}-{count}-saved").parent)


def command_row(table, command, name, count, options):
    model, data, out = written(name), f"{name}-{count}.npz", ["--out", f"{command}-{count}"]
    arguments, start = [model, data], f"import {name}_net; {name}_net.net()"
    if command == "verify":
        arguments, out = [saved(name, count), model, data], []
    elif command == "compare":
        arguments, start = [saved(name, count)] * 2, "import torch"
    elif command == "membership":
        arguments, options = [model], options | {"members": data, "non_members": f"{name}-others.npz"}
    flags = [f"--{FLAGS.get(key, key)}={value}" for key, value in options.items()]
    seconds = timed(partial(process, *EPSBALL, command, *arguments, *flags, *out))[1]
    call = warm(partial(getattr(epsball, command), *arguments, **options))
    table.row(command, name, count, seconds, start_up(start), call, ratio=(start_up(start) + call) / seconds)


def commands(only):
    columns = "Seconds", "Python with the model", "The call", "Speed-up"
    table = Table("The command line", "Command", "Model", "Inputs", *columns)
    table.row("`import torch`", "", "", start_up("import torch"), "", "", "")
    table.row("`--help`", "", "", timed(partial(process, *EPSBALL, "--help"), 2)[1], "", "", "")
    for command, (name, fewest, options) in COMMANDS.items():
        for count in sorted({fewest, MANY}) if only in f"command {command}" else ():
            command_row(table, command, name, count, options)
    table.close()


@contextmanager
def served(*arguments):
    """The address of a playground of its own, on 127.0.0.1."""
    command = [*EPSBALL, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def actions(page, address, model, x):
    """By name: what a visitor does, what then appears, and the same job in Python."""

    def press(name):
        return page.get_by_role("button", name=name, exact=True).click

    def upload(side):
        Image.fromarray(x[0].permute(1, 2, 0).numpy()).resize((side, side)).save(name := f"{side}.jpg")
        call = partial(epsball.attack, model, name, method="fgsm", eps="1/255")
        return partial(page.set_input_files, "input[type=file]", name), f".exhibit p:text('{name}')", call

    def again():
        press("Attack")()
        page.wait_for_selector("#why img", state="detached")

    def explained():
        epsball.explain(pgd(), model, x[:1]).page()

    pgd = partial(epsball.attack, model, x[:1], method="pgd", eps="8/255")
    smallest = partial(epsball.audit, model, x[:1])
    return {
        "open the page": (partial(page.goto, address), ".exhibit", None),
        "attack": (press("Attack"), "pre:has-text('pgd')", pgd),
        "the same, with its pictures": (again, "#why img", explained),
        "smallest change": (press("Find the smallest change"), "pre:has-text('audit')", smallest),
        "upload 48 pixels a side": upload(48),
        "upload 4,000 pixels a side": upload(4000),
    }


def playground():
    from playwright.sync_api import sync_playwright

    table = Table("The playground, with the ViT", "Action", "Seconds until it shows", "The call")
    spec, data = written("ViT"), f"ViT-{MANY}.npz"
    model, x = epsball.load_model(spec, resize=48), torch.from_numpy(np.load(data)["x"])
    with sync_playwright() as driver, served(spec, data) as address:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, (act, sign, call) in actions(page, address, model, x).items():
            if page.locator("pre").count():  # a search has run, and its pictures must not delay the next
                page.wait_for_selector("#why img")
            seconds = timed(lambda act=act, sign=sign: (act(), page.wait_for_selector(sign)))[1]
            table.row(name, seconds, warm(call) if call else "")


def run(zoo, only):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if any(only in f"command {command}" for command in COMMANDS):
            commands(only)
        if only in "playground":
            playground()
