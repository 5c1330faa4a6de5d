"""The limit on how many numbers one simulation may return."""

from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue

MAX_RESULT_ENTRIES = 400_000_000


def _most_runs(arms: int, recorded: int = 0) -> int:
    """Return how many runs fit, if each also keeps so many `recorded` numbers."""
    # A run holds each arm's pulls, sum and residual, and scoring it takes four more numbers.
    return MAX_RESULT_ENTRIES // (3 * arms + 4 + recorded)


def check_result_size(batch: int, runs: int, arms: int, recorded: int = 0) -> None:
    """Raise if so many runs of each of `batch` entries would not fit."""
    if batch == 0:
        raise BadValue("the batch is empty; give every parameter at least one value")
    if batch * runs > (most := _most_runs(arms, recorded)):
        asked = f"{batch:,} batch entries x {runs:,} runs" if batch > 1 else f"{runs:,} runs"
        cures = {"use fewer runs": runs > 1, "split the batch": batch > 1}
        cures["record fewer rounds"] = recorded > 0
        raise BadValue(
            f"{asked} on {arms:,} arms would hold more than the limit of {MAX_RESULT_ENTRIES:,} "
            f"numbers, which allows {most:,} runs in all; {' or '.join(filter(cures.get, cures))}"
        )


def runs_within_limit(name: str, runs: int, least: int, arms: int, factor: int = 1) -> int:
    """Return `runs` as an int, or raise if `factor` times as many would not fit."""
    most = min(_most_runs(arms), checks.MAX_RUNS) // factor
    runs = checks.whole_number(name, runs, least, checks.MAX_HORIZON)
    if runs > most:
        raise BadValue(
            f"{name} must be at most {most:,} on {arms:,} arms (the limit), got {runs:,}; lower it"
        )
    return runs
