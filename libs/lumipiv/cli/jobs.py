"""`lumipiv jobs`."""

import logging
import time
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import USUAL, Where
from lumipiv.cli.summaries import measured, simulated, trained
from lumipiv.wording import one_line

if TYPE_CHECKING:
    from lumipiv.wire.jobs import JobRecord, Jobs

app = App(name="jobs", help="Long work on a server: submit, watch, list, cancel, fetch and delete.")
_IN_WORDS = {"measure": measured, "simulate": simulated}
JobId = Annotated[str, Parameter(name="ID", help="The job's id, or enough of its start to tell it from the rest.")]
OverwriteFlag = Annotated[bool, Parameter(help="Replace the output.")]


@app.command
@partial(with_options, without=["device"])
def submit(
    *inputs: Annotated[
        str,
        Parameter(
            name="INPUT", help="As for measure. It is uploaded, unless it is server:PATH, in the server's roots."
        ),
    ],
    output: Annotated[str | None, Parameter(alias="-o", help="Wait for the result, and fetch it to this file.")] = None,
    overwrite: OverwriteFlag = False,
    name: Annotated[str, Parameter(help="What to call the job. Default: the input's name.")] = "",
    at: Where = USUAL,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Measure a whole recording on the server, which carries on when this command has ended.

    It is safe to repeat: the same work is the same job, and one that failed or was cancelled carries on.
    """
    from lumipiv.io.netcdf import SUFFIXES
    from lumipiv.io.output import check_output

    if output is not None:
        check_output(output, SUFFIXES, overwrite=overwrite)
    with Report(as_json=as_json) as report, at.connect() as client:
        job = client.jobs.submit(inputs, name=name, **flags)
        if output is None:
            report.conclude(asdict(job), f"{_line(job)}\nFetch the result with: lumipiv jobs fetch {job.id}")
        else:
            _fetch(client.jobs, job.id, output, overwrite, report)


@app.default
@app.command(name="list")
def list_jobs(*, at: Where = USUAL, as_json: JsonFlag = False) -> None:
    """List the jobs, the newest first."""
    with Report(as_json=as_json) as report, at.connect() as client:
        jobs = client.jobs.list()
        report.conclude({"jobs": [asdict(job) for job in jobs]}, "\n".join(map(_line, jobs)) or "no jobs")


@app.command
def watch(job: JobId, /, *, at: Where = USUAL, as_json: JsonFlag = False) -> None:
    """Show a job's progress until it ends. It fails unless the job succeeds."""
    with Report(as_json=as_json) as report, at.connect() as client:
        ended = client.jobs.follow(job, report.counting)
        report.conclude(asdict(ended), _line(ended))


@app.command
def fetch(
    job: JobId,
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o", help="The file to write. Default: ID.nc or ID.model.")] = None,
    overwrite: OverwriteFlag = False,
    at: Where = USUAL,
    as_json: JsonFlag = False,
) -> None:
    """Download a job's result, once it has one. A model gets its report beside it."""
    with Report(as_json=as_json) as report, at.connect() as client:
        found = client.jobs.get(job)
        if found.kind != "train":
            _fetch(client.jobs, found.id, output or f"{found.id}.nc", overwrite, report)
            return
        from lumipiv.training import check_outputs, fetch_model

        paths = check_outputs(output or f"{found.id}.model", overwrite=overwrite, inputs=[])
        summary = fetch_model(client.jobs, found.id, paths, overwrite=overwrite, stages=report.counting)
        report.conclude(summary, trained(summary))


@app.command
def cancel(job: JobId, /, *, at: Where = USUAL, as_json: JsonFlag = False) -> None:
    """Stop a job. Submitted again, it carries on."""
    with Report(as_json=as_json) as report, at.connect() as client:
        stopped = client.jobs.cancel(job)
        report.conclude(asdict(stopped), _line(stopped))


@app.command
def delete(job: JobId, /, *, at: Where = USUAL, as_json: JsonFlag = False) -> None:
    """Remove a job that has ended from the server, with its result and its uploads."""
    with Report(as_json=as_json) as report, at.connect() as client:
        whole_id = client.jobs.get(job).id
        client.jobs.delete(whole_id)
        report.conclude({"deleted": whole_id}, f"deleted {whole_id}")


def fetched(jobs: "Jobs", job: str, output: str, overwrite: bool, report: Report) -> dict[str, Any]:
    """Waits for the result, downloads it, and returns the summary."""
    from lumipiv.io.netcdf import SUFFIXES
    from lumipiv.io.output import check_output

    check_output(output, SUFFIXES, overwrite=overwrite)
    ended = jobs.follow(job, report.counting)
    path = jobs.fetch(ended, output, overwrite=overwrite)
    summary = {"id": ended.id, "kind": ended.kind, **ended.summary, "output": str(path)}
    for notice in summary.pop("notices", []):
        logging.getLogger("lumipiv").warning("%s", notice)
    return summary


def _fetch(jobs: "Jobs", job: str, output: str, overwrite: bool, report: Report) -> None:
    summary = fetched(jobs, job, output, overwrite, report)
    report.conclude(summary, _IN_WORDS[summary["kind"]](summary))


def _line(job: "JobRecord") -> str:
    submitted = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.submitted))
    progress = f"{job.done}/{job.total} {job.unit}" if job.total else ""
    about = one_line(f"{job.name}: {job.error}" if job.error else job.name)
    return f"{job.id}  {submitted}  {job.kind:8}  {job.state:9}  {progress:>17}  {about}"
