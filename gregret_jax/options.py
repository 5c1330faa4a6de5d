"""The options of a worst-case problem and of its search, each with its default, limits and help.

The keywords of `worst_case` and its kin, the commands' flags, a spec's `[search]` keys and a stored
cell's id all come from these records. A command's help reads them, so this file loads no JAX.
"""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gregret_jax._support.errors import BadValue

_Record = TypeVar("_Record")
_Function = TypeVar("_Function", bound=Callable)

#: By default a reported regret is as accurate as this many times `runs` plain runs, if they are
#: cheap.
FINAL_RUNS = 128
#: The largest error of a result by default, as a share of its regret. The tolerances of a search's
#: races are written for this `rtol`.
USUAL_RTOL = 0.01
#: The names of the built-in families of rewards, which are the modules of `rewards/families/`.
FAMILY_NAMES = [
    x.name for x in pkgutil.iter_modules([str(Path(__file__).parent / "rewards" / "families")])
]


class Option(NamedTuple):
    """One option's default, help and limits. A required one has `inspect.Parameter.empty`."""

    default: Any
    help: str
    #: How its value is written as text: N for a whole number, X for a number, LOW,HIGH for two,
    #: NAME, POLICY, or FLAG for true or false. With None, only Python can pass it.
    form: str | None
    #: The least and greatest value of a number.
    limits: tuple[float, float] | None = None

    def checked(self, name: str, value: Any) -> Any:
        """Return the value as a Python number, or raise if it is outside the limits."""
        from gregret_jax._support import checks
        from gregret_jax._support.arrays import as_parameter

        if self.limits is None or (value is None and self.default is None):
            return value
        low, high = self.limits
        if self.form == "N":
            return checks.whole_number(name, value, int(low), int(high))
        number = checks.single(name, as_parameter(name, value))
        checks.require(name, number, lambda x: (x >= low) & (x <= high), f"in [{low:g}, {high:g}]")
        return number


def option(*fields: Any) -> Any:
    """Return a dataclass field that carries `Option(*fields)` and has its default."""
    return dataclasses.field(default=fields[0], metadata={"option": Option(*fields)})


def options_of(record: type) -> dict[str, Option]:
    return {field.name: field.metadata["option"] for field in dataclasses.fields(record)}


class _Checked:
    """A base for records of options, which checks each value against its limits."""

    def __post_init__(self) -> None:
        for name, each in options_of(type(self)).items():
            # Rows of gaps can be checked only against a problem, so the search does that.
            if not (name == "starts" and _is_rows(self.__dict__[name])):
                self.__dict__[name] = each.checked(name, self.__dict__[name])


def _is_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


_REQUIRED = inspect.Parameter.empty


@dataclasses.dataclass(frozen=True)
class ProblemOptions:
    """The instances over which a worst case is taken. `Problem.checked` checks them together."""

    arms: int = option(_REQUIRED, "The number of arms.", "N")
    horizon: int = option(_REQUIRED, "The number of rounds, such as 1e4.", "N")
    sigma: Any = option(None, "The noise of Gaussian arms; 1 by default.", "X")
    rewards: Any = option(
        "gaussian",
        f"The family: {', '.join(FAMILY_NAMES)}, or your own class, as module.Class. Parameters "
        "follow a colon, as in beta:concentration=2. With subgaussian or bounded, the search "
        "varies each arm's law too.",
        "NAME",
    )
    gap_range: Any = option(
        None,
        "The least and greatest gap of any arm but the best; by default all that fit.",
        "LOW,HIGH",
    )
    mean_range: Any = option(None, "The least and greatest mean; 0 and 1 by default.", "LOW,HIGH")


@dataclasses.dataclass(frozen=True)
class SearchOptions(_Checked):
    """How a worst case is searched for and reported."""

    starts: Any = option(
        4,
        "How many climbs to make. From Python it may be their first gaps, [starts, arms - 1].",
        "N",
        (1, 256),
    )
    steps: int = option(50, "The gradient steps of each climb.", "N", (1, 100_000))
    optimizer: Any = option(
        None,
        "An optax transformation, which is given the gradient of -log(regret) in the log-gaps. The "
        "default is Adam with a cosine schedule.",
        None,
    )
    runs: int = option(
        256,
        "The least number of effective runs behind a gradient. All simulation scales with it.",
        "N",
        (2, 2**31 - 1),
    )
    rtol: float | None = option(
        None,
        "The standard error to reach, as a share of the regret. The search looks no closer than "
        f"that. By default it is at most {USUAL_RTOL}, and less where runs are cheap.",
        "X",
        (0.001, 0.2),
    )
    final_runs: int | None = option(
        None,
        "Exactly how many runs stand behind a reported regret, which is then never computed. By "
        "default `rtol` decides.",
        "N",
        (2, 2**31 - 1),
    )
    engine: str = option(
        "auto",
        "exact computes the regret and plays no runs; scan and leap simulate; auto computes a "
        "worst case where it can, and otherwise takes the faster simulation.",
        "NAME",
    )
    certify: bool = option(True, "Whether to prove bounds on the worst case too.", "FLAG")
    against: Any = option(
        None,
        "A rival policy. The search is then for the largest excess over its regret, and no bound "
        "is proved.",
        "POLICY",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rtol is not None and self.final_runs is not None:
            raise BadValue("rtol and final_runs both set the result's error; pass only one")

    @property
    def looseness(self) -> float:
        """The factor by which `rtol` widens the tolerances of the search."""
        return 1.0 if self.rtol is None else self.rtol / USUAL_RTOL

    @property
    def has_given_starts(self) -> bool:
        return _is_rows(self.starts)

    @property
    def only_climbs(self) -> bool:
        """Whether the user gave starts or an optimizer, so that the search makes only climbs."""
        return self.has_given_starts or self.optimizer is not None


@dataclasses.dataclass(frozen=True)
class TrainingOptions(_Checked):
    """How a policy is trained. These take the place of the search's options of the same names."""

    steps: int = option(80, "The steps of training.", "N", (1, 100_000))
    optimizer: Any = option(
        None,
        "An optax transformation, which is given the gradient of log(worst case). The default is "
        "Adam with a cosine schedule.",
        None,
    )


def _without(options: dict[str, Option], *names: str) -> dict[str, Option]:
    return {name: each for name, each in options.items() if name not in names}


WORST_CASE = options_of(ProblemOptions) | options_of(SearchOptions)
#: The options of `tune`, `compare` and `train`. Only `worst_case` takes a rival. `tune` and
#: `compare` can take a bandit in place of `arms`, and `compare` certifies nothing.
TUNE = _without(WORST_CASE, "against") | {"arms": WORST_CASE["arms"]._replace(default=None)}
COMPARE = _without(TUNE, "certify")
TRAIN = _without(WORST_CASE, "against") | options_of(TrainingOptions)
#: The keys under a spec's `[search]`. The other options are set at the top of the spec.
SPEC = {
    name: each
    for name, each in WORST_CASE.items()
    if each.form and name not in ("arms", "horizon", "sigma", "rewards", "runs", "engine")
}


def record_of(record: type[_Record], keywords: Mapping[str, Any]) -> _Record:
    """Build a record of options from the keywords that it has fields for, ignoring None."""
    return record(**{x: keywords[x] for x in options_of(record) if keywords.get(x) is not None})


def with_parameters(function: Callable, more: list[inspect.Parameter]) -> inspect.Signature:
    """Return the function's signature with these keywords in place of its `**` parameter."""
    signature = inspect.signature(function, eval_str=True)
    *own, _ = signature.parameters.values()
    new = [x for x in more if x.name not in signature.parameters]
    return signature.replace(parameters=own + new)


def takes(options: Mapping[str, Option]) -> Callable[[_Function], _Function]:
    """Return a decorator that makes these options the only keywords of a function's `**options`."""

    def decorated(function: Any) -> Any:
        kind = inspect.Parameter.KEYWORD_ONLY
        keywords = [inspect.Parameter(x, kind, default=each.default) for x, each in options.items()]
        signature = with_parameters(function, keywords)

        @functools.wraps(function)
        def called(*arguments: Any, **given: Any) -> Any:
            # This raises Python's own error for a keyword that is unknown or missing.
            signature.bind(*arguments, **given)
            return function(*arguments, **given)

        listed = "".join(f"\n    {name}: {each.help}" for name, each in options.items())
        called.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{listed}"
        called.__signature__ = signature  # type: ignore[attr-defined]
        return called

    return decorated
