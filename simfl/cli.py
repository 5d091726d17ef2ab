"""The command line. Each command imports what it needs itself, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from simfl import __version__
from simfl.errors import InputError, RunError
from simfl.runner.options import DEFAULT_CHECKPOINT_EVERY_S, Options

app = typer.Typer(
    help="Simulate federated learning on Raspberry Pi and Jetson fleets, in simulated wall-clock time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ScenarioName = Annotated[str, typer.Argument(help="A scenario file, or the name of a shipped one.")]
Out = Annotated[
    Path | None, typer.Option("--out", "-o", help="The result folder.", show_default="results/NAME")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one key, like train.lr=0.01.")
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"simfl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    scenario: ScenarioName,
    out: Out = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", help="Cores to use.", show_default="all")
    ] = None,
    assignments: Assignments = None,
    checkpoint_every: Annotated[
        float, typer.Option(metavar="SECONDS", help="Host time between checkpoints.")
    ] = DEFAULT_CHECKPOINT_EVERY_S,
) -> None:
    """Do every run that the result folder lacks, then write the report."""
    _conduct("run", scenario, out, assignments, Options(jobs, checkpoint_every))


@app.command()
def plan(scenario: ScenarioName, out: Out = None, assignments: Assignments = None) -> None:
    """Play out the timelines without training."""
    _conduct("plan", scenario, out, assignments, Options())


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A result folder.")],
    target: Annotated[float | None, typer.Option(help="Another target accuracy, like 0.75.")] = None,
) -> None:
    """Write a folder's tables and figures again, without training."""
    from simfl.console.tables import print_results
    from simfl.report.write import write_report
    from simfl.results.folder import Index, locked

    if target is not None and not 0 < target <= 1:
        raise InputError(f"--target is a fraction above 0 and at most 1, like 0.75, not {target:g}.")
    Index.read(folder)
    with locked(
        folder, lambda: print(f"Waiting for another command to finish with {folder}", file=sys.stderr)
    ):
        print_results(write_report(folder, target))


@app.command("list")
def list_names(
    section: Annotated[str | None, typer.Argument(help="One section only, such as devices.")] = None,
) -> None:
    """List the scenarios, algorithms, devices, models and data sets that can be named."""
    from simfl.console.catalogue import print_catalogue

    print_catalogue(section)


def _conduct(
    kind: Literal["run", "plan"],
    scenario: str,
    out: Path | None,
    assignments: list[str] | None,
    options: Options,
) -> None:
    from simfl.scenario.finding import default_folder, open_scenario
    from simfl.scenario.overrides import parse_assignment

    document = open_scenario(scenario, dict(map(parse_assignment, assignments or [])))
    folder = out.expanduser() if out else default_folder(scenario, "-plan" if kind == "plan" else "")

    from simfl.console.progress import showing_progress
    from simfl.console.tables import print_results
    from simfl.runner.study import conduct

    try:
        with showing_progress() as progress:
            results = conduct(kind, document, folder, options, progress)
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to go on from the last checkpoint.", file=sys.stderr)
        raise
    print_results(results)
    print(f"Results are in {folder}")
    if unwell := int((results.runs["status"] != "done").sum()):
        raise RunError(f"{unwell} of {len(results.runs)} runs failed or stalled; runs.csv gives the causes.")


def main() -> None:
    try:
        app()
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
