"""`atc-det batch`."""

import inspect
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from atc_det.commands.compile import option_parameters
from atc_det.commands.progress import progress
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import replacing
from atc_det.terminal import printable, say

if TYPE_CHECKING:
    from atc_det.batch.report import Report

Sources = Annotated[
    list[str],
    typer.Argument(help="Folders, .onnx files, patterns, or manifests in TOML, YAML or JSON.", metavar="SOURCE"),
]
Output = Annotated[str | None, typer.Option("--output", metavar="DIR", help="The folder that gets the artifacts.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        metavar="N",
        help="Worker processes; 0 works in this one. Default: a manifest's jobs, or the processors available.",
    ),
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Compile on the workers of this Dask scheduler.")
]
ReportPath = Annotated[
    str | None,
    typer.Option("--report", metavar="FILE", help="The JSON report. Default: batch-report.json in the output folder."),
]


def batch_command(
    sources: Sources,
    output: Output = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    report: ReportPath = None,
    force: Annotated[bool, typer.Option("--force", help="Compile models whose artifacts are up to date too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report in place of the table.")] = False,
    **given: str | None,
) -> None:
    """Compile many models, skipping those that are up to date. The status is 1 if any fails."""
    from atc_det.batch.conflicts import refuse_conflicts
    from atc_det.batch.planning import Plan

    start = time.perf_counter()
    chosen_report = _path("report", report)
    plan = Plan(sources, _path("output", output), given)

    from atc_det.batch.jobs import Outcome, Status
    from atc_det.batch.report import DEFAULT_NAME, Report
    from atc_det.batch.running import run_jobs
    from atc_det.runtime.system.machine import usable_processors
    from atc_det.workers import JOBS_UNUSED, open_workers

    report_path = chosen_report or plan.output / DEFAULT_NAME
    refuse_conflicts(plan, report_path)
    if scheduler is not None and jobs is not None:
        plan.notices.append(JOBS_UNUSED)
    outcomes = [Outcome(Status.NOT_RUN)] * len(plan.jobs)

    def write_report() -> Report:
        so_far = Report(list(zip(plan.jobs, outcomes, strict=True)), plan.notices, time.perf_counter() - start)
        with replacing(report_path) as file:
            file.write(f"{so_far.as_json()}\n".encode())
        return so_far

    processes = next(count for count in (jobs, plan.processes, usable_processors()) if count is not None)
    with open_workers(min(processes, len(plan.jobs)), scheduler) as workers:
        write_report()  # An earlier report must not outlive a batch that is killed, and a bad path fails at once.
        try:
            with progress(len(plan.jobs), "Compiling") as advance:
                for index, outcome in run_jobs(plan.jobs, workers, force):
                    outcomes[index] = outcome
                    advance(1)
        finally:
            finished = write_report()
    _show(finished, report_path, as_json, is_quiet=(given["log"] or "").strip().lower() == "null")
    if finished.counts[Status.FAILED]:
        raise typer.Exit(1)


def _path(option: str, text: str | None) -> Path | None:
    if text is not None and (not text or "\0" in text):
        raise AtcError(Code.BAD_OPTION, f"--{option} cannot be {text!r}. Give a path.")
    return None if text is None else Path(text).absolute()


def _show(report: "Report", path: Path, as_json: bool, is_quiet: bool) -> None:
    from atc_det.batch.report import shown

    if not as_json:
        rows = [[*map(printable, row)] for row in report.rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    for warning in () if is_quiet else report.warnings():
        say(f"[NOTICE] {warning}", file=sys.stderr)
    for error in report.errors():
        say(error, file=sys.stderr)
    say(report.as_json() if as_json else f"{report.totals()}, in {report.seconds:.1f} s. Report: {shown(path)}")


batch_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(batch_command).parameters.values())[:-1],
        *option_parameters(skip=("model", "output", "om", "json", "check_report")),
    ]
)
