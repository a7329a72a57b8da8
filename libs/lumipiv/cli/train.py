"""`lumipiv train`."""

from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.summaries import trained
from lumipiv.options import check_as
from lumipiv.training_options import TrainingOptions


@partial(with_options, model=TrainingOptions)
def train(
    rig: Annotated[str, Parameter(name="RIG", help="A rig.toml.")],
    /,
    *,
    output: Annotated[str, Parameter(alias="-o", help="The model's file. Its report gets the same name and .html.")],
    like: Annotated[str | None, Parameter(help="A frame from the real camera, for training images to resemble.")] = None,
    cache: Annotated[
        str | None, Parameter(help="Folder for simulations and checkpoints. Default: lumipiv-cache, beside the model.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the model and its report.")] = False,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Simulate a rig, film its flow, and train a model for measure --model.

    A run that was cut short carries on when the same command is given again.
    """
    options = check_as(TrainingOptions, flags)
    from lumipiv.training import train_into

    with Report(as_json=as_json) as report:
        summary = train_into(rig, options, output, like=like, cache=cache, overwrite=overwrite, stages=report.counting)
        report.conclude(summary, trained(summary))
