"""The `lumipiv` command. Each subcommand is a module that imports its heavy libraries only when it runs."""

import gc
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from lumipiv._version import __version__
from lumipiv.cli import check_gpu, jobs, measure, models, plot, serve, simulate, stats, stream, synthesize, train
from lumipiv.cli.report import show_error
from lumipiv.errors import LumipivError

app = App(
    name="lumipiv",
    help="Particle images in, velocity out.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(measure.measure)
app.command(stats.stats)
app.command(plot.plot)
app.command(simulate.simulate)
app.command(synthesize.synthesize)
app.command(train.train)
app.command(serve.serve)
app.command(stream.stream)
app.command(jobs.app)
app.command(models.app)
app.command(check_gpu.check_gpu)


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0 for success, 1 for a refusal, 2 for bad usage and 130 if interrupted."""
    words = sys.argv[1:] if words is None else list(words)
    as_json = "--json" in words
    try:
        return app(words, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        show_error(str(error), as_json=as_json)
        return 2
    except (LumipivError, OSError) as error:
        show_error(str(error), as_json=as_json)
        return 1
    except MemoryError:
        show_error("out of memory. Measure a smaller region, or close other programs", as_json=as_json)
        return 1
    except KeyboardInterrupt:
        show_error("interrupted. The same command carries on from any work that was finished", as_json=as_json)
        return 130


def run() -> None:
    """The program's entry."""
    # numba's imports make many objects that last, and walking them would cost most of a second in all.
    gc.set_threshold(2000, 10, 1000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away, as after Ctrl-C
    code = main()
    gc.freeze()
    sys.exit(code)
