"""`lumipiv models`."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from lumipiv.cli.jobs import OverwriteFlag
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import USUAL, Where

if TYPE_CHECKING:
    from lumipiv.wire.models import ModelRecord

app = App(name="models", help="A server's store of trained models: list, push and fetch.")


@app.default
@app.command(name="list")
def list_models(*, at: Where = USUAL, as_json: JsonFlag = False) -> None:
    """List every version of every model."""
    with Report(as_json=as_json) as report, at.connect() as client:
        models = client.models.list()
        report.conclude({"models": [asdict(model) for model in models]}, "\n".join(map(_line, models)) or "no models")


@app.command
def push(
    model: Annotated[str, Parameter(name="MODEL", help="A file from lumipiv train, or NAME@N to go back to it.")],
    /,
    *,
    name: Annotated[str | None, Parameter(help="Its name in the store. Default: the file's, less its suffix.")] = None,
    at: Where = USUAL,
    as_json: JsonFlag = False,
) -> None:
    """Make a model the next version of a name. Streams and jobs that have begun keep the version that they have."""
    with Report(as_json=as_json) as report, at.connect() as client:
        pushed = client.models.push(model, name)
        report.conclude(asdict(pushed), _line(pushed))


@app.command
def fetch(
    model: Annotated[str, Parameter(name="NAME", help="NAME for the newest version, or NAME@N.")],
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o", help="The file to write. Default: NAME@N.model.")] = None,
    overwrite: OverwriteFlag = False,
    at: Where = USUAL,
    as_json: JsonFlag = False,
) -> None:
    """Download a model."""
    with Report(as_json=as_json) as report, at.connect() as client:
        found = client.models.get(model)
        usual = f"{found if found.version else found.sha256[:12]}.model"
        path = client.models.fetch(found, output or usual, overwrite=overwrite)
        report.conclude(asdict(found) | {"output": str(path)}, f"wrote {path}: {found}")


def _line(model: "ModelRecord") -> str:
    created = time.strftime("%Y-%m-%d %H:%M", time.localtime(model.created))
    origin = f"job {model.job}" if model.job else "pushed"
    return f"{model.sha256[:12]}  {created}  {model.kind:6}  {model.size / 1e6:5.1f} MB  {origin:20}  {model}"
