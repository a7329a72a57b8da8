"""`lumipiv train`."""

from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import SERVER, CaFlag, OptionalServerFlag, TokenFileFlag, connect_if_given
from lumipiv.cli.summaries import trained
from lumipiv.options import check_as
from lumipiv.training_options import TrainingOptions


@partial(with_options, model=TrainingOptions)
def train(
    rig: Annotated[str, Parameter(name="RIG", help="A rig.toml.")],
    /,
    *,
    output: Annotated[str, Parameter(alias="-o", help="The model's file. Its report gets the same name and .html.")],
    like: Annotated[
        str | None, Parameter(help="A frame from the real camera, for training images to resemble.")
    ] = None,
    cache: Annotated[
        str | None, Parameter(help="Folder for simulations and checkpoints. Default: lumipiv-cache, beside the model.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the model and its report.")] = False,
    server: OptionalServerFlag = None,
    name: Annotated[
        str | None, Parameter(help="The model's name in the server's store. Default: the rig's.", group=SERVER)
    ] = None,
    workers: Annotated[
        int | None, Parameter(help="How many share each batch. Default: one for each GPU, or else one.", group=SERVER)
    ] = None,
    token_file: TokenFileFlag = None,
    ca: CaFlag = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Simulate a rig, film its flow, and train a model for measure --model.

    A run that was cut short carries on when the same command is given again. A server's goes on meanwhile.
    """
    options = check_as(TrainingOptions, flags)
    from lumipiv.training import train_into

    with Report(as_json=as_json) as report, connect_if_given(server, token_file, ca) as client:
        given: dict[str, Any] = {"like": like, "cache": cache, "name": name, "workers": workers}
        summary = train_into(rig, options, output, overwrite=overwrite, stages=report.counting, client=client, **given)
        report.conclude(summary, trained(summary))
