"""`verify`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument

import epsball
from epsball.cli.opening import announce, is_address
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading, ModelName
from epsball.cli.options.shared import AsJson, DataPath
from epsball.cli.status import Status
from epsball.cli.terminal import say


def verify(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder of a saved result.")],
    model: ModelName,
    data: DataPath,
    loading: Loading,
    as_json: AsJson = False,
) -> Status:
    """Check a saved result's examples on the model itself, so that nobody need be taken on trust."""
    from epsball.report.parts.phrases import counted
    from epsball.report.search.files.reading import load

    with redirect_stdout(sys.stderr):
        if is_address(model):
            announce(epsball.load_model(model, **given(loading)), load(out).inputs, None)
        check = epsball.verify(out, model, data, **given(loading))
    if as_json:
        names = ("ok", "examples", "confirmed", "problems", "notes")
        print(json.dumps({name: getattr(check, name) for name in names}, indent=2))
    count = f"{check.confirmed:,} of {counted(check.examples, 'example')} confirmed."
    count = count if check.examples else "the result has no example to confirm."
    say(f"{'Verified' if check.ok else 'Not verified'}: {count}", err=as_json, bold=True)
    for problem in check.problems:
        say(f"Problem: {problem}", err=as_json, colour="red")
    for note in check.notes:
        say(f"Note: {note}", err=as_json)
    return Status.DONE if check.ok else Status.FAILED
