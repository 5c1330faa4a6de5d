"""From command-line text to numbers, bandits and paths."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax._support.lookup import number, value_of
from gregret_jax._support.outputs import require_replaceable
from gregret_jax.cli import output
from gregret_jax.rewards import Bandit, family_and_sigma
from gregret_jax.rewards.family import family_from_means
from gregret_jax.rewards.priors import DrawBandit, InstancePrior, named_means

if TYPE_CHECKING:
    from gregret_jax.sweeps.store import Store

_FILE_NAME = re.compile(r"\.[a-z]{2,}$|^[^,]*[/\\][^,]*$", re.IGNORECASE)
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def optional_number(name: str, text: str | None) -> Any:
    """Parse a number, or one for each arm as in per-arm:0.2:0.5. None stays None."""
    return None if text is None else value_of(name, text)


def count(name: str, text: str, least: int = 1, most: int = checks.MAX_HORIZON) -> int:
    return checks.whole_number(name, number(name, text), least, most)


def seed(text: str) -> int:
    # JAX silently drops the higher bits of a seed unless x64 is on.
    return count("seed", text, 0, 2**32 - 1)


def key(text: str) -> jax.Array:
    return jax.random.key(seed(text))


def bandit(
    rewards: str | None, means: str, sigma: str | None, read: list[str] | None, as_json: bool
) -> Bandit:
    """Return the bandit that `--means` gives, as a list of means or a file's name."""
    noise = optional_number("sigma", sigma)
    if not (os.path.isfile(os.path.expanduser(means)) or _FILE_NAME.search(means)):
        if read:
            raise BadValue(f"--read is for a file, and --means is {means!r}; remove it")
        return family_from_means(rewards or "gaussian", naming.numbers("--means", means), noise)
    from gregret_jax.reading.keys import TableKeys
    from gregret_jax.reading.sheet import TableError
    from gregret_jax.reading.table import read_table

    if not all("=" in item for item in read or []):
        raise BadValue(f"write each --read as in rows=arms, got {', '.join(read or [])}")
    pairs = (item.split("=", 1) for item in read or [])
    keys = TableKeys.checked(
        {x: (value.strip("\"'") or value).replace("\\t", "\t") for x, value in pairs}
    )
    said: list[str] = []
    try:
        found = read_table(
            means,
            rewards=rewards,
            sigma=noise,
            say=said.append,
            **keys.model_dump(exclude_unset=True),
        )
    except TableError as error:
        raise BadValue(f"{error}. A key is set with --read KEY=VALUE") from None
    if found.batch_shape:
        cure = f'run them all with gregret sweep, from a spec with csv = "{means}"'
        raise BadValue(f"{said[0].splitlines()[0]} This command takes one instance; {cure}")
    print(said[0], file=sys.stderr if as_json else sys.stdout)
    return found


def prior(
    text: str, arms: str | None, rewards: str, sigma: str | None, horizon: int
) -> tuple[DrawBandit, str]:
    """Return the prior that `--prior` names, and a description of its problem for a title."""
    family, noise = family_and_sigma(rewards, optional_number("sigma", sigma))
    asked = None if arms is None else count("arms", arms, 2, checks.MAX_ARMS)
    law = named_means(text, asked, family)

    def draw(key: jax.Array) -> Bandit:
        return family.from_means(law(key), None if family.is_scaled else noise)

    if asked not in (None, (instances := InstancePrior(draw)).arms):
        raise BadValue(f"--arms is {asked} but the prior gives {instances.arms}; make them agree")
    return draw, output.describe_problem(instances.arms, family, float(instances.sigma), horizon)


def level(text: str | None) -> float | None:
    return None if text is None else checks.level(number("--risk", text))


def keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of `worst_case` or its kin, from the flags that were given."""
    return {x: naming.option_value(x, text) for x, text in given.items() if text is not None}


def only_g(command: str, texts: list[str] | None) -> str:
    """Return the one `--g` that was given, or "identity". Raise if there are several."""
    first, *others = texts or ["identity"]
    if others:
        raise BadValue(f"{command} takes one --g, got {1 + len(others)}; run it once for each")
    return first


def store(text: str | None) -> "Store | None":
    """Return the store for `--out`, after checking that results can be written to it."""
    if text is None:
        return None
    from gregret_jax.sweeps.store import Store

    opened = Store(text)
    opened.check_writable()
    return opened


def plot_path(text: str | None) -> Path | None:
    return output_path("--plot", text, _PLOT_SUFFIXES)


def output_path(
    option: str, text: str | None, suffixes: tuple[str, ...], folder: str | None = None
) -> Path | None:
    """Return the path for an output option, or raise now if it could not be written later.

    The path may lie in a `folder` that the command has yet to make.
    """
    if text is None:
        return None
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise BadValue(f"{option} must end in {', '.join(suffixes)}, got {text!r}")
    if folder and path.parent == Path(folder).expanduser() and not path.parent.exists():
        return path
    if not path.parent.is_dir():
        raise BadValue(f"{option}'s folder {str(path.parent)!r} does not exist; create it first")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadValue(f"{option} cannot write to {text!r}; choose another file")
    require_replaceable(path)
    return path
