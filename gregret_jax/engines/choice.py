"""Choose the engine for a request, by the problem and the device, never by key or runs."""

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax.engines import hardware
from gregret_jax.engines.accelerator.calibration import leap_price
from gregret_jax.engines.accelerator.fused import FusedScan
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.leap.engine import Leap
from gregret_jax.engines.leap.stride import Stride
from gregret_jax.engines.scan.engine import Scan
from gregret_jax.policies.base import check_support
from gregret_jax.rewards import Family

#: The engines by name. The first can play anything, and is chosen if the costs tie.
ENGINES: dict[str, Engine] = {"scan": Scan(), "leap": Leap()}
_FUSED_SCAN = FusedScan()
# Below this horizon the scan is used, since the leap engine takes longer to compile than it saves.
_SHORT_HORIZON = 2000
# The stride engine is approximate, so it is used only if it is this many times faster.
_STRIDE, _STRIDE_GAIN = Stride(), 3


def engine_name(name: str) -> str:
    if isinstance(name, str) and name.lower() == "exact":
        raise BadValue('engine "exact" plays no runs; use it in a search, or call exact_regret')
    return checks.one_of("engine", name, ["auto", *ENGINES])


def checked_horizon(horizon: int, engine: str | Engine = "auto") -> int:
    """Return the horizon as an int, or raise if it is past the limit of the allowed engines."""
    named = engine if isinstance(engine, Engine) else ENGINES.get(engine_name(engine))
    most = max(each.max_horizon for each in ([named] if named else ENGINES.values()))
    return checks.whole_number("horizon", horizon, 1, most)


def screening_engine(name: str, request: Request) -> tuple[Engine, np.ndarray]:
    """Return the engine for runs that only steer a search, and a run's cost for each entry."""
    able = _able_engines(name, request)
    costs = {engine: _costs(engine, request, each=True) for engine in able}
    if engine_name(name) == "auto" and ENGINES["leap"] in able:
        striding = _costs(_STRIDE, request, each=True)
        if all(_STRIDE_GAIN * striding.mean() < each.mean() for each in costs.values()):
            return _STRIDE, striding
    return min(costs.items(), key=lambda item: item[1].mean())


def choose_engine(name: str | Engine, request: Request) -> Engine:
    if isinstance(name, Engine):
        return name
    able = _able_engines(name, request)
    return (
        able[0]
        if len(able) == 1
        else min(able, key=lambda x: _costs(x, request, each=False).mean())
    )


def engine_of_each(name: str, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Return the engine that each entry of the flat batch would get alone, and a run's cost."""
    able = _able_engines(name, request)
    costs = np.array([_costs(engine, request, each=True) for engine in able])
    return np.array([engine.name for engine in able])[costs.argmin(axis=0)], costs.min(axis=0)


def _costs(engine: Engine, request: Request, each: bool) -> np.ndarray:
    costs = engine.costs(request, each)
    if isinstance(engine, Leap) and hardware.wants_fusion():
        return costs * leap_price(request.bandit.arms)
    return costs


def _able_engines(name: str, request: Request) -> list[Engine]:
    """Return the engines that `name` allows and that can play the request, or raise if none."""
    check_support(request.policy, Family.fixed(request.bandit))
    engines = ENGINES | {"scan": _FUSED_SCAN} if hardware.wants_fusion() else ENGINES
    if (name := engine_name(name)) != "auto":
        if obstacle := engines[name].obstacle(request):
            raise BadValue(f"the {name} engine {obstacle}")
        return [engines[name]]
    first, *others = engines.values()
    able = [first] if request.horizon <= first.max_horizon else []
    if able and (request.horizon < _SHORT_HORIZON or jax.config.values["jax_disable_jit"]):
        return able
    reasons = []
    for engine in others:
        # Do not choose another engine under tracing, since estimating its cost needs concrete
        # values.
        untimed = request.traced and f"is not automatic under jit; pass engine={engine.name!r}"
        if reason := engine.obstacle(request) or untimed:
            reasons.append(f"the {engine.name} engine {reason}")
        elif request.horizon <= engine.max_horizon:
            able.append(engine)
    if not able:
        raise BadValue(
            f"horizon must be at most {first.max_horizon:,} on the {first.name}, got "
            f"{request.horizon:,}, and {', and '.join(reasons)}"
        )
    return able
