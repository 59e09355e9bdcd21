"""The `ipdma` command. Each command imports what it needs, so that `--help` is instant."""

import io
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ipdma
from ipdma.errors import IpdmaError, ParamsError
from ipdma.run.protocol import StageError

FIXABLE, UNEXPECTED = 2, 1

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Formats = Annotated[str, Option(metavar="FORMATS", help="Any of html, pdf and docx, separated by commas.")]
Audience = Annotated[str | None, Option(metavar="NAME", help="supplement, consortium or teaching.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="Use this data file, not the params file's.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. By default all.")]


def _say(message: object) -> None:
    print(message, file=sys.stderr)


def _names(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists if names for name in names.split(",")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ipdma {ipdma.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Reports on clinical prediction models from the individual participant data of many studies."""


@app.command()
def demo(
    output: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("reports/demo"),
    to: Formats = "html,pdf",
    audience: Audience = None,
    variant: Annotated[
        str | None,
        Option(metavar="NAME", help="Simulate under single_fit, common_effect, rank_1 or fully_stratified."),
    ] = None,
    survival: Annotated[bool, Option("--survival", help="Simulate a time-to-event outcome.")] = False,
    project: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the simulated data and params file in this new folder.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Report on a simulated consortium. No files are needed."""
    import tempfile

    from ipdma.data.demo import write_demo
    from ipdma.run.output import DEMO
    from ipdma.run.project import check_formats, report_on
    from ipdma.run.start import open_project

    formats = check_formats(to)
    if project and project.exists() and any(project.iterdir()):
        raise ParamsError(f"{project} is not empty. Give --project a new folder, or use `ipdma run` on it.")
    with tempfile.TemporaryDirectory(prefix="ipdma-demo-") as scratch:
        folder = project or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        params = write_demo(folder, variant, survival)
        try:
            done = report_on(open_project(params, None, audience), output, DEMO, formats, jobs)
        except StageError as error:
            if project:
                raise
            raise StageError(f"{error}\nThat folder was temporary: --project DIR keeps it.") from error
    print(*done.reports, sep="\n")


@app.command()
def init(
    data: Annotated[
        list[Path], Argument(help="A file with a row for each participant, or such a file for each study.")
    ],
    outcome: Annotated[str | None, Option(metavar="COLUMN", help="The column of the outcome.")] = None,
    study: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the study.")] = None,
    event: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A value of the outcome that means the event.")
    ] = None,
    censored: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A value that means follow-up ended without an event.")
    ] = None,
    competing: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A value that means a competing event.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A value that means the outcome is not known.")
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of follow-up times or, with --start-date, last dates."),
    ] = None,
    start_date: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of the dates on which follow-up starts.")
    ] = None,
    time_unit: Annotated[
        str | None, Option(metavar="UNIT", help="The unit of follow-up and of the horizon, such as days.")
    ] = None,
    horizon: Annotated[float | None, Option(metavar="TIME", help="The time at which to predict.")] = None,
    columns: Annotated[
        str, Option(metavar="NAMES", help="The columns of files without a header, separated by commas.")
    ] = "",
    output: Annotated[Path, Option(metavar="FILE", help="The params file to write.")] = Path("params.yml"),
    workflow: Annotated[
        str, Option(metavar="NAME", help="develop, or review for a table of published results.")
    ] = "develop",
) -> None:
    """Draft a commented params file from the data."""
    from ipdma.run.draft import draft_project

    codes = {"event": event, "censored": censored, "competing": competing, "missing": missing}
    times = {"time": time, "start": start_date, "time_unit": time_unit, "horizon": horizon}
    options = {name: values or () for name, values in codes.items()} | times | {"columns": _names([columns])}
    print(*draft_project(output, data, workflow, study, outcome, **options), sep="\n")
    if time and not time_unit:
        _say("What unit of time should the report speak in? Check `time_unit` in the draft.")
    _say(f"Read and edit the draft. Then: ipdma check {output}")


@app.command()
def check(
    params: Annotated[Path, Argument(help="A params file.")], data: Data = None, audience: Audience = None
) -> None:
    """Check the settings and the data, and whether the model can be fitted to them."""
    from ipdma.run.start import check_files

    print(check_files(params, data, audience))


@app.command()
def run(
    params: Annotated[list[Path], Argument(help="One params file, or several.")],
    data: Data = None,
    output: Annotated[
        Path | None,
        Option(metavar="DIR", help="By default reports/<params file's stem>, or reports for several."),
    ] = None,
    to: Formats = "html,pdf",
    audience: Audience = None,
    jobs: Jobs = None,
    unprotected: Annotated[
        bool,
        Option("--unprotected", help="Hide no small count. The report stays in the private work folder."),
    ] = False,
) -> None:
    """Run the analysis and write the report."""
    from ipdma.run.project import refuse_output_when_unprotected, run_project

    params = list(dict.fromkeys(params))
    options: dict[str, Any] = {"to": to, "data": data, "audience": audience, "jobs": jobs}
    if len(params) == 1:
        print(*run_project(params[0], output=output, unprotected=unprotected, **options).reports, sep="\n")
        return
    from ipdma.run.batch import run_projects, run_unprotected

    statuses: list[int] = []
    options |= {"on_start": _say, "on_failure": lambda error: statuses.append(_explain(error))}
    if unprotected:
        refuse_output_when_unprotected(output)
        for report in run_unprotected(params, **options):
            print(report)
    else:
        print(run_projects(params, output or Path("reports"), **options))
    if statuses:
        _say(f"Projects that failed: {len(statuses)}")
        raise typer.Exit(min(statuses))


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A report's model.json.")],
    data: Annotated[Path, Argument(help="A file with a row for each patient.")],
    output: Annotated[
        Path | None, Option(metavar="FILE", help="The CSV file to write. By default standard output.")
    ] = None,
    group: Annotated[str | None, Option(metavar="NAME", help="Which of separate models to use.")] = None,
    confidence: Annotated[
        float | None, Option(metavar="LEVEL", help="The level of the intervals. By default the model's.")
    ] = None,
    raw: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="If asked: the columns that the model has yet to derive, or all."),
    ] = None,
    derived: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="If asked: the columns that are already derived, or all."),
    ] = None,
) -> None:
    """Give new patients' risks from their raw values, each with its interval for a new setting."""
    if confidence is not None and not 0.5 <= confidence < 1:
        raise ParamsError(
            f"--confidence takes a level from 0.5 to below 1, such as 0.95, not {confidence:g}."
        )
    from ipdma.analysis.predict import predict as predict_risks
    from ipdma.report.spreadsheet import write_csv
    from ipdma.run.output import check_risks_file, refuse_to_replace_other_columns
    from ipdma.run.workspace import replacing

    if output:
        check_risks_file(output, read=[model, data])
    risks = predict_risks(
        model, data, group, confidence, raw=_names(raw or []), derived=_names(derived or [])
    )
    if output is None:
        write_csv(risks, sys.stdout)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as path:
        write_csv(risks, path)
        refuse_to_replace_other_columns(output, path)


@app.command()
def templates(folder: Annotated[Path, Argument(metavar="DIR", help="Where the notebooks go.")]) -> None:
    """Copy the notebooks out for editing."""
    from ipdma.run.plan import copy_templates

    copied, edited = copy_templates(folder)
    for path in edited:
        print(f"Kept {path}, which differs from the built-in notebook.")
    print(f"Copied {len(copied)} notebooks. To use them, give {folder} as stages.folder in a params file.")


@app.command()
def setup(
    channel: Annotated[
        str | None,
        Option(metavar="URL", help="A mirror of conda-forge. By default the one that .condarc names."),
    ] = None,
) -> None:
    """Get Quarto now, for later work offline."""
    from ipdma.run.quarto import find_quarto

    quarto = find_quarto(channel=channel)
    print(f"Quarto {quarto.version} is ready: {quarto.program}")


def _explain(error: Exception) -> int:
    """Say what went wrong, and return the exit status."""
    if isinstance(error, OSError) and error.strerror:
        _say(f"Error: {error.strerror}" + (f": {error.filename}" if error.filename else ""))
        return FIXABLE
    if isinstance(error, IpdmaError | StageError):
        _say(f"Error: {error}")
    else:
        traceback.print_exception(error)
    return FIXABLE if isinstance(error, IpdmaError) else UNEXPECTED


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # Exiting, unlike dying of the signal, stops the kernels and Quarto on the way out.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    # A shell starts a background job with Ctrl-C ignored, which would leave it running after its script.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        app(prog_name="ipdma")
    except Exception as error:
        sys.exit(_explain(error))
