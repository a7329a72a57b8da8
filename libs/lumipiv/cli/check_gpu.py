"""`lumipiv check-gpu`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter, validators

from lumipiv.cli.report import JsonFlag, Report


def check_gpu(
    *,
    device: Annotated[str, Parameter(help="The device to hold against the CPU: cuda, cuda:N, or cpu itself.")] = "cuda",
    size: Annotated[
        int, Parameter(help="The images' side in pixels, 64 to 4096.", validator=validators.Number(gte=64, lte=4096))
    ] = 1024,
    batch: Annotated[
        int, Parameter(help="Pairs measured at once, 1 to 256.", validator=validators.Number(gte=1, lte=256))
    ] = 16,
    as_json: JsonFlag = False,
) -> int:
    """Compare a GPU's results with the CPU's, and time both.

    The images are generated. It fails if any engine disagrees.
    """
    from lumipiv.kernels.devices import choose_device
    from lumipiv.selfcheck import checks, compare

    with Report(as_json=as_json) as report:
        chosen = choose_device(device)
        results = [compare(check, chosen) for check in checks((size, size), batch, chosen)]
        lines = [
            f"{result.name:34} {'agrees' if result.agrees else 'DIFFERS'}: usually by {result.typical_difference:.1e},"
            f" {result.outliers:.2%} outliers; {result.device_rate:.1f}/s on {chosen}, {result.cpu_rate:.1f}/s on cpu"
            for result in results
        ]
        report.conclude({"device": chosen, "checks": [asdict(result) for result in results]}, "\n".join(lines))
    return int(not all(result.agrees for result in results))
