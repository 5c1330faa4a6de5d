"""The `gregret` command. Each command imports its work when it runs, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from gregret_jax import __version__
from gregret_jax._support.disk_cache import use_disk_cache
from gregret_jax._support.errors import BadInput
from gregret_jax._support.outputs import one_command
from gregret_jax.cli import bayes, best, bounds, compare, report, run, search, sweep, tune
from gregret_jax.cli.messages import say, showing_progress

_BAD_INPUT, _INTERRUPTED = 2, 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(epilog=search.EXAMPLES)(search.search)
app.command(epilog=run.EXAMPLES)(run.run)
app.command(epilog=bayes.EXAMPLES)(bayes.bayes)
app.command(epilog=bounds.EXAMPLES)(bounds.bounds)
app.command(epilog=tune.EXAMPLES)(tune.tune)
app.command(epilog=best.TRAIN_EXAMPLES)(best.train)
app.command(epilog=best.EXAMPLES)(best.minimax)
app.command(epilog=compare.EXAMPLES)(compare.compare)
app.command(epilog=compare.CHECK_EXAMPLES)(compare.check)
app.command(epilog=sweep.EXAMPLES)(sweep.sweep)
app.command(epilog=report.EXAMPLES)(report.report)


@app.callback(invoke_without_command=True, epilog=search.EXAMPLES)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Measure the g-regret of bandit policies, on one instance or at its worst."""
    if version or context.invoked_subcommand is None:
        print(f"gregret {__version__}" if version else context.get_help(), flush=True)
        raise typer.Exit
    context.with_resource(showing_progress())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Bad input is one line on standard error."""
    # Change settings of the whole process only when run as the command, not when called from
    # Python.
    if arguments is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Escape what the console cannot encode, as standard error does: π is written \u03c0.
            sys.stdout.reconfigure(errors="backslashreplace")
        # Collect garbage less often, since JAX's modules make millions of lasting objects.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        # By default JAX takes three quarters of a GPU's memory at once, and a second shard would
        # fail.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    status = _run(arguments)
    if status == _INTERRUPTED and arguments is None:
        # All files are closed by now. Exit at once, or Python would wait for the background
        # threads.
        sys.stdout.flush()
        os._exit(status)
    return status


def _run(arguments: Sequence[str] | None) -> int:
    """Run the command, and turn any exception into a message and an exit status."""
    try:
        with warnings.catch_warnings(), one_command():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _warn
            if arguments is None:
                use_disk_cache()
            return app(arguments, prog_name="gregret", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except typer.TyperException as error:
        return _fail(error.format_message(), _BAD_INPUT)
    except BadInput as error:
        return _fail(str(error), _BAD_INPUT)
    except (OSError, MemoryError) as error:
        return _fail(str(error) or "out of memory; free some, or ask for fewer runs", 1)
    except Exception:
        traceback.print_exc()
        return 1


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    say("warning", str(message))


def _fail(message: str, status: int) -> int:
    say("error", message)
    return status
