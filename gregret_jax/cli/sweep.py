"""`gregret sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gregret_jax._support.errors import BadValue
from gregret_jax._support.outputs import write_output
from gregret_jax.cli import options
from gregret_jax.cli.messages import say, stage
from gregret_jax.cli.options import option

if TYPE_CHECKING:
    from gregret_jax.sweeps import SweepSummary

EXAMPLES = """\b
Examples:
  gregret sweep study.toml --dry-run
  gregret sweep study.toml --out results --csv results.csv
  gregret sweep study.toml --out results --shard $SLURM_ARRAY_TASK_ID/8

\b
A small spec:
  policies = ["moss", { name = "ucb1", a = [2, 4] }]
  g = ["identity", "power:0.5"]
  horizon = [1e3, 1e4]
  arms = [2, 10]
  instances = [{ family = "equal-gaps", gap = [0.1, 0.3] }]
"""
_FAILED, _BAD_INPUT = 1, 2
_MOST_FAILURES, _MOST_CELLS_SHOWN, _MOST_ROWS = 20, 40, 40


def sweep(
    spec: Annotated[str, typer.Argument(metavar="SPEC.toml", help="The grid to run.")],
    out: Annotated[
        str | None, option("--out", "DIR", "The results' folder. What it holds is not redone.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the spec and print its size and time.")
    ] = False,
    shard: Annotated[
        str | None, option("--shard", "I/N", "Do the I-th of N shares, counting from 0 or 1.")
    ] = None,
    scheduler: Annotated[
        str | None, option("--scheduler", "ADDRESS", "Send the work to this Dask cluster.")
    ] = None,
    csv: options.Csv = None,
) -> None:
    """Run a grid of simulations or searches. The same command resumes it."""
    from gregret_jax.cli import output, parsing
    from gregret_jax.sweeps.runner import run_sweep

    if not out and not dry_run:
        raise BadValue("pass --out DIR for the results, or --dry-run to check the spec")
    table = parsing.output_path("--csv", csv, (".csv",), out)
    progress = stage("planning" if dry_run else "sweeping")
    summary = run_sweep(spec, out or None, shard, scheduler, dry_run, progress, output.print_text)
    _print_summary(summary, dry_run, shard)
    if out and not dry_run:
        _show_results(
            out, summary, table, show=shard is None and summary.cells <= _MOST_CELLS_SHOWN
        )
    for failure in summary.failed[:_MOST_FAILURES]:
        say("error", failure)
    if summary.refusal:
        raise BadValue(summary.refusal)
    if summary.failed:
        raise typer.Exit(_BAD_INPUT if dry_run else _FAILED)


def _print_summary(summary: "SweepSummary", dry_run: bool, shard: str | None) -> None:
    from gregret_jax._support.display import byte_size
    from gregret_jax._support.progress import duration
    from gregret_jax.cli import output

    grid = " x ".join(f"{size:,} {axis}" for axis, size in summary.axes.items())
    fresh = summary.cells - summary.reused - len(summary.failed)
    counts = f"{summary.reused:,} stored already, {fresh:,} {'to do' if dry_run else 'computed'}"
    failures = f", {len(summary.failed):,} {'cannot run' if dry_run else 'failed'}"
    output.print_text(
        f"grid:  {grid}",
        f"cells: {summary.cells:,}{f' in shard {shard}' if shard else ''}; {counts}"
        + (failures if summary.failed else ""),
    )
    if summary.parts:
        size = f"{summary.parts:,} files, about {byte_size(summary.bytes)}"
        output.print_text(f"work:  {summary.rounds:.3g} rounds, {size}")
    if summary.seconds:
        output.print_text(f"time:  about {duration(max(summary.seconds, 1))} on this machine")


def _show_results(out: str, summary: "SweepSummary", csv: Path | None, show: bool) -> None:
    from gregret_jax.cli import output

    if show or csv:
        from gregret_jax.records.listing import listing_of
        from gregret_jax.records.rows import as_csv, rows_of
        from gregret_jax.sweeps import load

        rows = rows_of(
            load(out, bounds=True, pulls=False, study=summary.study, progress=stage("reading"))
        )
        if csv:
            write_output(csv, as_csv(rows).encode())
        if show:
            table = listing_of(rows, _MOST_ROWS)
            output.print_text("", table.caption)
            output.print_table(table.rows, table.headings)
            output.print_text("", *table.notes)
    output.print_text("", f"Study {summary.study} is in {out}. For a page: gregret report {out}")
