"""`make paper`: simulates, trains and writes the report. The same command carries on from what is finished."""

import argparse
import sys
from pathlib import Path

from lumipiv.cli.report import Report, show_error
from lumipiv.errors import LumipivError
from lumipiv.kernels.devices import choose_device
from paper.report import write_report
from paper.sizes import SIZES
from paper.study import Study


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m paper", description=__doc__)
    parser.add_argument("--size", choices=SIZES, help="By default small on a CPU, and full on a GPU.")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("output"), help="A folder.")
    parser.add_argument("--cache", type=Path, help="Of simulations and checkpoints. By default, in the output.")
    given, device = parser.parse_args(), choose_device("auto")
    size = SIZES[given.size or ("small" if device == "cpu" else "full")]
    with Report(as_json=False) as report:
        study = Study(size, given.cache or given.output / "cache", device, report.counting)
        report.conclude({}, f"wrote {write_report(study, given.output / size.name)}")


try:
    main()
except LumipivError as error:
    show_error(str(error), as_json=False)
    sys.exit(1)
except KeyboardInterrupt:
    show_error("interrupted. The same command carries on from any work that was finished", as_json=False)
    sys.exit(130)
