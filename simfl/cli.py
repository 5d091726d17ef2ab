"""The command line. Each command imports what it needs itself, so that --help answers at once."""

import gc
import io
import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from simfl import __version__
from simfl.console.process import skip_teardown
from simfl.errors import InputError, RunError, naming
from simfl.runner.options import DEFAULT_CHECKPOINT_EVERY_S, DEFAULT_MEMORY_BUDGET, Options

if TYPE_CHECKING:
    from simfl.report.pictures import Illustrator
    from simfl.scenario.document import Document

app = typer.Typer(
    help="Simulate federated learning on Raspberry Pi and Jetson fleets, in simulated wall-clock time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ScenarioName = Annotated[str, typer.Argument(help="A scenario file, or the name of a shipped one.")]
Out = Annotated[Path | None, typer.Option("--out", "-o", help="The result folder.", show_default="results/NAME")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one key, like train.lr=0.01.")
]
CheckpointEvery = Annotated[float, typer.Option(metavar="SECONDS", help="Host time between checkpoints.")]
MemoryBudget = Annotated[str, typer.Option(metavar="SIZE", help="Weights beyond this spill to disk.")]
TrainingAccelerator = Annotated[Literal["cpu", "cuda"] | None, typer.Option(help="Where to train.", show_default="cpu")]
Cores = Annotated[int | None, typer.Option("--jobs", "-j", help="Cores to use.", show_default="all")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the runs to a Dask scheduler.")]
ProfileOut = Annotated[Path | None, typer.Option("--out", "-o", help="The profile.", show_default="NAME.yaml")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"simfl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command("plan", help="Play out the timelines without training. It takes the flags of run, but always works here.")
@app.command("run", help="Do every run that the result folder lacks, then write the report.")
def run_or_plan(
    context: typer.Context,
    scenario: ScenarioName,
    out: Out = None,
    jobs: Cores = None,
    assignments: Assignments = None,
    checkpoint_every: CheckpointEvery = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: MemoryBudget = DEFAULT_MEMORY_BUDGET,
    accelerator: TrainingAccelerator = None,
    cluster: Cluster = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard's files as runs go on.")
    ] = False,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="In a plan, find what twice the compute or bandwidth would gain.")
    ] = False,
) -> None:
    from simfl.scenario.opening import default_folder

    kind: Literal["run", "plan"] = "plan" if context.command.name == "plan" else "run"
    options = Options(jobs, checkpoint_every, memory_budget, cluster, tensorboard=tensorboard, sensitivity=sensitivity)
    document = _open(scenario, assignments, accelerator)
    folder = out.expanduser() if out else default_folder(scenario, "-plan" if kind == "plan" else "")
    with _illustrator(jobs) as illustrator, _long_work():
        from simfl.console.printing import print_results
        from simfl.console.progress import showing_progress
        from simfl.runner.study import conduct

        with showing_progress() as progress:
            results = conduct(kind, document, folder, options, progress, illustrator=illustrator)
    print_results(results)
    print(f"Results are in {folder}")
    if unwell := int((results.runs["status"] != "done").sum()):
        raise RunError(f"{unwell} of {len(results.runs)} runs failed or stalled. See runs.csv, and each error.txt.")


@app.command()
def tune(
    scenario: ScenarioName,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The folder for the trials.", show_default="results/NAME-tune")
    ] = None,
    jobs: Cores = None,
    assignments: Assignments = None,
    checkpoint_every: CheckpointEvery = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: MemoryBudget = DEFAULT_MEMORY_BUDGET,
    accelerator: TrainingAccelerator = None,
    cluster: Cluster = None,
) -> None:
    """Tune every algorithm with the same number of trials, on validation data, and write a scenario to run."""
    from simfl.scenario.opening import default_folder

    options = Options(jobs, checkpoint_every, memory_budget, cluster)
    document = _open(scenario, assignments, accelerator)
    with _long_work():
        from simfl.console.tuning import tune_scenario

        folder = out.expanduser() if out else default_folder(scenario, "-tune")
        tune_scenario(document, folder, default_folder(scenario), options)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="A result folder, or several to compare.")],
    target: Annotated[float | None, typer.Option(help="Another target, like 0.75 for an accuracy.")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the target and the figures go by, like macro_f1.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="SETTING", help="What to measure speed-ups against: a label, a variant or KEY=VALUE."),
    ] = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="What the figures show, like 'fedasync, max_staleness=8'. Repeatable."),
    ] = None,
    smooth: Annotated[int, typer.Option(min=1, metavar="N", help="Draw curves as means of N evaluations.")] = 1,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Draw curves only up to this simulated time, like 5min.")
    ] = None,
    final_evaluations: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Take final scores as means of the last N evaluations.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", help="Where the report goes.", show_default="the folder, or results/comparison for several"
        ),
    ] = None,
) -> None:
    """Write the tables and figures again, without training."""
    from simfl.console.printing import print_results
    from simfl.report.view import Display
    from simfl.report.write import write_comparison, write_report
    from simfl.results.folder import INDEX_FILE, is_result_folder, locked
    from simfl.results.older import mend_index
    from simfl.scenario.units import TIME

    with naming("--until"):
        until_s = math.inf if until is None else TIME.parse(until)
    display = Display(show or (), smooth, until_s)
    if len(folders) > 1 or out:
        out = out.expanduser() if out else Path("results", "comparison")
        results = write_comparison(folders, out, target, baseline, metric, display, final_evaluations)
    else:
        if not is_result_folder(out := folders[0]):
            raise InputError(f"{out} is not a simfl result folder: it has no {INDEX_FILE}.")
        with locked(out, lambda: print(f"Waiting for another command to finish with {out}", file=sys.stderr)):
            if note := mend_index(out):
                print(note, file=sys.stderr)
            results = write_report(out, target, baseline, metric, display, final_evaluations=final_evaluations)
    print_results(results)
    print(f"The report is in {out}")


@app.command()
def cost(
    model: Annotated[str, typer.Argument(help="A model, as a scenario would name it.")],
    device: Annotated[str, typer.Option(help="A board from `simfl list devices`, or a profile file.")],
    shape: Annotated[str, typer.Option("--input", help="The shape of one sample, like 3x224x224.")],
    batch: Annotated[int, typer.Option(min=1, help="The batch size.")] = 32,
    classes: Annotated[int, typer.Option(min=1, help="The number of classes.")] = 1000,
    vocabulary: Annotated[int | None, typer.Option(min=2, help="For text; --input is then its length.")] = None,
    momentum: Annotated[float, typer.Option(min=0, help="SGD's momentum.")] = 0.0,
    optimizer: Annotated[Literal["sgd", "adam"], typer.Option(help="The update.")] = "sgd",
    weight_decay: Annotated[float, typer.Option(min=0, help="The optimizer's weight decay.")] = 0.0,
    software: Annotated[
        Literal["torch-1", "torch-2"] | None, typer.Option(help="The board's PyTorch.", show_default="the usual one")
    ] = None,
    loading: Annotated[
        Literal["memory", "transforms", "decode"] | None,
        typer.Option(help="How samples are prepared.", show_default="transforms for images, else memory"),
    ] = None,
    head_only: Annotated[bool, typer.Option("--head-only", help="Freeze all but the last layer.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what one training step costs on a board, layer by layer, and how sure that is."""
    from simfl.calibration.steps import ModelCounts, named_optimiser, named_spec, parse_shape
    from simfl.console.boards import print_cost
    from simfl.devices.pricing import Pricing
    from simfl.devices.profiles import load_profile

    pricing = Pricing(load_profile(device), input_shape := parse_shape(shape), software, loading)
    optimiser = named_optimiser(optimizer, momentum, weight_decay)
    counter = ModelCounts(named_spec(model, input_shape, classes, vocabulary))
    print_cost(pricing, counter.step(batch, 1 if head_only else None, optimiser), as_json)


@app.command()
def calibrate(
    out: ProfileOut = None,
    name: Annotated[str, typer.Option(help="What to call this board.")] = "my-board",
    threads: Annotated[int | None, typer.Option(min=1, help="PyTorch's threads.", show_default="all")] = None,
    accelerator: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where PyTorch computes.")] = "cpu",
    script: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Only write a timing script, for a board without simfl.")
    ] = None,
    force: Force = False,
) -> None:
    """Time a small suite on this machine, and write its profile."""
    from simfl.console.boards import calibrate_to_file, write_script

    if not script:
        calibrate_to_file(name, threads, accelerator, out, force)
    elif (out, name, threads, accelerator) == (None, "my-board", None, "cpu"):
        write_script(script, force)
    else:
        raise InputError("--script only writes the script. Give the other options to the script itself, on the board.")


@app.command()
def fit(
    table: Annotated[Path, typer.Argument(help="A CSV with device, model, input, batch and seconds.")],
    device: Annotated[
        str | None, typer.Option(help="Whose rows to fit: a name in the table, or a data sheet file.")
    ] = None,
    out: ProfileOut = None,
    force: Force = False,
) -> None:
    """Fit a board's profile to a table of step times."""
    from simfl.console.boards import fit_to_file

    fit_to_file(table, device, out, force)


@app.command()
def check(
    scenario: ScenarioName,
    log: Annotated[Path, typer.Argument(help="A CSV of real jobs: client, train_s, perhaps download_s and upload_s.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the scenario, corrected to the jobs.")] = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Hold a scenario against the jobs of a real fleet."""
    from simfl.console.scenarios import check_scenario

    check_scenario(_open(scenario, assignments), log, out, force)


@app.command()
def pretrain(
    folders: Annotated[list[Path], typer.Argument(help="Result folders with runs of fedasmu.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.")] = Path("meta_model.safetensors"),
    force: Force = False,
) -> None:
    """Pre-train FedASMU's meta model on the requests of earlier runs."""
    import pandas as pd

    from simfl.algorithms.fedasmu import timing
    from simfl.files import check_file_destination
    from simfl.results.reading import load_results
    from simfl.training.host import repeatable_torch
    from simfl.training.store import save_tensors

    check_file_destination(out := out.expanduser(), force)
    updates = pd.concat([load_results(each).updates for each in folders], ignore_index=True)
    with repeatable_torch():
        model, merges = timing.pretrain(updates)
    out.parent.mkdir(parents=True, exist_ok=True)
    save_tensors(out, model.state_dict())
    print(f"Wrote {out}, from {merges} merges. Use it as {{name: fedasmu, meta_model_file: {out}}}.")


@app.command()
def copy(
    name: Annotated[str, typer.Argument(help="A scenario from `simfl list scenarios`.")],
    path: Annotated[Path | None, typer.Argument(help="The file to write.", show_default="NAME.yaml")] = None,
    force: Force = False,
) -> None:
    """Copy a shipped scenario, to start your own from."""
    from simfl.console.scenarios import copy_scenario

    copy_scenario(name, path, force)


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from simfl.console.scenarios import schema_text

    print(schema_text(), end="")


@app.command()
def partition(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.")] = Path("partition.csv"),
    seed: Annotated[int | None, typer.Option(help="One of the scenario's seeds.", show_default="the first")] = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Write which client holds each training sample."""
    from simfl.console.scenarios import export_partition

    export_partition(_open(scenario, assignments), seed, out, force)


@app.command("list")
def list_names(
    section: Annotated[str | None, typer.Argument(help="One section only, such as devices.")] = None,
) -> None:
    """List the scenarios, algorithms, devices, models and data sets that can be named."""
    from simfl.console.scenarios import print_catalogue

    print_catalogue(section)


def _open(scenario: str, assignments: list[str] | None, accelerator: str | None = None) -> "Document":
    from simfl.scenario.opening import open_scenario, parse_assignment

    overrides = dict(map(parse_assignment, assignments or []))
    return open_scenario(scenario, overrides | ({"accelerator": accelerator} if accelerator else {}))


@contextmanager
def _heavy_imports() -> Iterator[None]:
    gc.disable()  # They make a million objects and no garbage; collecting only costs time.
    yield
    gc.freeze()
    gc.enable()


def _illustrator(cores: int | None) -> AbstractContextManager["Illustrator"]:
    """Open it first, so that matplotlib loads on one core while PyTorch loads on another."""
    with _heavy_imports():
        from loky import cpu_count

        from simfl.report.pictures import open_illustrator

    return open_illustrator(cores or cpu_count())


@contextmanager
def _long_work() -> Iterator[None]:
    with _heavy_imports():
        import simfl.console.printing
        import simfl.runner.study  # noqa: F401
        from simfl.training.host import keep_freed_memory

    keep_freed_memory()
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to go on from the last checkpoint.", file=sys.stderr)
        raise


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label must not crash a terminal that knows only ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except OSError as error:
        path = error.filename2 or error.filename  # Where a scratch file is renamed, the user knows only the second.
        sys.exit(f"error: {path}: {error.strerror}." if path else f"error: {error}")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def main_and_exit() -> None:
    """For a process that does nothing else."""
    try:
        main()
    except SystemExit as ending:
        if not ending.code:
            skip_teardown()
        raise
