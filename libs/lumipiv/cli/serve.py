"""`lumipiv serve`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from lumipiv.cli.report import JsonFlag, Report
from lumipiv.errors import LumipivError


def serve(
    *,
    host: Annotated[
        str | None, Parameter(help="Where to listen. Default: 127.0.0.1. Any wider needs a token and TLS.")
    ] = None,
    port: Annotated[int | None, Parameter(help="For gRPC. Default: 7450. With 0, free ones are chosen.")] = None,
    page_port: Annotated[int | None, Parameter(help="For the page and the metrics. Default: the next port.")] = None,
    services: Annotated[str | None, Parameter(help="Which to run, with commas. Default: all.")] = None,
    ray: Annotated[
        str | None, Parameter(help="The address of a Ray cluster that this machine is in. Default: start one.")
    ] = None,
    storage: Annotated[
        str | None, Parameter(help="A folder or URI for jobs and results. Default: ~/.local/share/lumipiv.")
    ] = None,
    roots: Annotated[
        list[str] | None, Parameter(alias="--root", help="A folder whose files jobs may name. Repeat it for more.")
    ] = None,
    token_file: Annotated[str | None, Parameter(help="A file with the token that clients must show.")] = None,
    cert: Annotated[str | None, Parameter(help="The certificate for TLS, in PEM.")] = None,
    key: Annotated[str | None, Parameter(help="Its private key, in PEM.")] = None,
    config: Annotated[
        str | None, Parameter(help="A TOML file with these settings, and each service's resources and replicas.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the services, the live page and the metrics, until Ctrl-C."""
    flags = {name: value for name, value in locals().items() if name not in ("config", "as_json")}
    if sys.platform == "win32":
        raise LumipivError("the server runs on Linux and macOS. On Windows, run it in WSL")
    from lumipiv_services.config import load_config
    from lumipiv_services.launch import run_server

    with Report(as_json=as_json) as report:
        run_server(load_config(config, flags), lambda places: report.conclude(places, _in_words(places)))


def _in_words(places: dict[str, str]) -> str:
    lines = ["lumipiv is serving. Ctrl-C stops it.", *(f"  {name:11}{place}" for name, place in places.items())]
    return "\n".join(lines)
