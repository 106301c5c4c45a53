"""`epsball verify`: a saved result, checked again on the model itself."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import epsball
from epsball.cli import options
from epsball.cli.job import announce, is_address
from epsball.cli.loading import Loading
from epsball.cli.status import Status
from epsball.cli.terminal import say
from epsball.report.phrases import counted


def verify(folder: Path, spec: str, data: str, loading: Loading, as_json: bool) -> Status:
    settings = options.given(loading)
    with redirect_stdout(sys.stderr):
        if is_address(spec):
            server = epsball.load_model(spec, **settings)
            announce(server, epsball.load(folder).inputs, server.queries)
        check = epsball.verify(folder, spec, data, **settings)
    if as_json:
        names = ("ok", "examples", "confirmed", "problems", "notes")
        print(json.dumps({name: getattr(check, name) for name in names}, indent=2))
    count = f"{check.confirmed:,} of {counted(check.examples, 'example')} confirmed."
    say(f"{'Verified' if check.ok else 'Not verified'}: {count}", err=as_json, bold=True)
    for problem in check.problems:
        say(f"Problem: {problem}", err=as_json, colour="red")
    for note in check.notes:
        say(f"Note: {note}", err=as_json)
    return Status.DONE if check.ok else Status.FAILED
