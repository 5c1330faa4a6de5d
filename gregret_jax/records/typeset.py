"""Typeset labels as a paper would: "ucb1:a=2" as UCB1 (a = 2), and g as a formula.

Whatever is not a code name is a user's own label, and stays text.
"""

import collections
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from gregret_jax._support.markup import TeX, latex_text
from gregret_jax.records.rows import axis_value

SYMBOLS = {"arms": "$K$", "sigma": r"$\sigma$", "horizon": "$T$", "g": r"$g(\Delta)$"}
_POLICIES = {
    **{x.lower(): x for x in ("UCB1", "UCB2", "MOSS", "MOSS-anytime", "FTL", "OCUCB", "UCB-V")},
    **{x.lower(): x for x in ("kl-UCB", "kl-UCB++", "IMED", "Bayes-UCB", "Exp3", "Tsallis-INF")},
    **{x.lower(): x for x in ("Explore-then-commit", "Greedy", "Uniform", "Softmax", "UCB1-Tuned")},
    **{"single-pull-ucb2": "Single-pull UCB2", "asymptotic-ucb": "Asymptotic UCB"},
    **{"ada-ucb": "AdaUCB", "bayes-ucb-from-prior": "Bayes-UCB from the prior"},
    **{"thompson": "Thompson sampling", "epsilon-ts": "ε-TS", "epsilon-greedy": "ε-greedy"},
    **{"top-two-thompson": "Top-two Thompson sampling", "flexible-ucb": "Flexible UCB"},
    **{
        x.lower().replace(" ", "-"): x
        for x in ("Successive elimination", "Successive rejects", "Sequential halving")
    },
}
_WRAPPERS = {"size": "batches of {}", "batches": "{} batches", "rounds": "delay {}"}
_WRAPPERS |= {"ends": "batches ending at {}"}
_GREEK = {
    "alpha": "α",
    "beta": "β",
    "epsilon": "ε",
    "eta": "η",
    "psi": "ψ",
    "sigma": "σ",
    "zeta": "ζ",
}
_NUMBER = r"-?\d[\d.]*(?:e[+-]?\d+)?"
_CODE_NAME = re.compile(r"((?:[a-z_]\w+\.)+[A-Z]\w*|[a-z][\w+-]*)(?::(\w+=[^\s]+))?( \(\w+\))?")
_FORMULAS = {
    "identity": r"\Delta",
    "sqrt|power:0.5": r"\sqrt{{\Delta}}",
    "mistakes": r"\mathbf{{1}}\{{\Delta > 0\}}",
    f"power:({_NUMBER})": r"\Delta^{{{0}}}",
    f"hinge:({_NUMBER})": r"(\Delta - {0})_+",
    f"step:({_NUMBER})": r"\mathbf{{1}}\{{\Delta > {0}\}}",
}
# LaTeX templates for the objectives that wrap an inner g, whose formula fills the last slot.
_OF_A_G = {
    f"discount:({_NUMBER})": r"$g_t(\Delta) = {0}^{{t-1}} {1}$",
    f"burn-in:({_NUMBER})": r"$g(\Delta) = {1}$ after round {0}",
    f"tolerance:({_NUMBER}),({_NUMBER})": r"$g(\Delta) = {2}$ with tolerance ${0} / t^{{{1}}}$",
    f"cvar:level=({_NUMBER})": r"CVaR$_{{{0}}}$ under $g(\Delta) = {1}$",
    f"tail:threshold=({_NUMBER})": r"$P(R_T > {0})$ under $g(\Delta) = {1}$",
    "simple-regret": r"simple regret under $g(\Delta) = {0}$",
    "simple-regret:rule=mean": r"simple regret of the best mean, under $g(\Delta) = {0}$",
    "simple-regret:rule=pulls": r"simple regret of the most pulled arm, under $g(\Delta) = {0}$",
}
_FAMILY = re.compile(rf"(equal|linear)-gaps:arms=(\d+),((?:\w+={_NUMBER},?)+)")
_NAMED_MEASURE = re.compile(rf"(cvar:level|tail:threshold)={_NUMBER}|simple-regret(:g=mistakes)?")


def _policy_parts(label: str) -> tuple[str, list[tuple[str, str]], str]:
    """Split a policy's label into its printed name, its parameters, and any remark after them."""
    if wrapper := re.fullmatch(
        r"(?:batched|delayed):(size|batches|ends|rounds)=([\d:]+),policy=(.+)", label
    ):
        name, parameters, remark = _policy_parts(wrapper[3])
        lateness = _WRAPPERS[wrapper[1]].format(wrapper[2].replace(":", ", "))
        return name, parameters, f"{remark}, {lateness}"
    found = _CODE_NAME.fullmatch(label)
    if not found or not (found[1] in _POLICIES or "." in found[1]):
        return label, [], ""
    pairs = [item.partition("=")[::2] for item in (found[2] or "").split(",") if item]
    name = _POLICIES.get(found[1], found[1].rpartition(".")[2])
    return name, [(_GREEK.get(x, x.replace("_", " ")), y) for x, y in pairs], found[3] or ""


def policy_name(label: str) -> str:
    name, parameters, remark = _policy_parts(label)
    settings = f" ({', '.join(map(' = '.join, parameters))})" if parameters else ""
    return label if isinstance(label, TeX) else name + settings + remark


def policy_names(labels: Iterable[str]) -> list[str]:
    """Return the policies' printed names. Two labels that would get one name stay as they are."""
    names = {label: policy_name(label) for label in labels}
    uses = collections.Counter(names.values())
    return [name if uses[name] == 1 else label for label, name in names.items()]


def _latex_policy(label: str) -> str:
    name, parameters, remark = _policy_parts(label)
    settings = [
        f"${latex_text(x)} = {_number(y)}$"
        if len(x) == 1 and re.fullmatch(_NUMBER, y)
        else latex_text(f"{x} = {y}")
        for x, y in parameters
    ]
    return latex_text(name) + (f" ({', '.join(settings)})" if settings else "") + latex_text(remark)


def _number(text: str) -> str:
    """Return a number as LaTeX, with a large round one as a power of 10."""
    plain = text.replace(",", "")
    if plain.isdecimal() and len(plain) > 4 and len(plain.rstrip("0")) == 1:
        plain = f"{plain[0]}e{len(plain) - 1}"
    factor, _, power = plain.partition("e")
    if not power:
        return text.replace(",", "{,}")
    return ("" if factor == "1" else rf"{factor} \cdot ") + f"10^{{{int(power)}}}"


def _formula(label: str) -> str | None:
    """Return the LaTeX formula for a built-in g's label, or None for any other label."""
    for pattern, formula in _FORMULAS.items():
        if found := re.fullmatch(pattern, label):
            return formula.format(*map(_number, found.groups()))
    return None


def _objective(label: str) -> str | None:
    """Return the LaTeX for a built-in objective's label, or None for any other label."""
    outer, _, inner = re.sub("^simple-regret:g=", "simple-regret,g=", label).partition(",g=")
    for pattern, form in _OF_A_G.items():
        if (found := re.fullmatch(pattern, outer)) and (g := _formula(inner or "identity")):
            text = form.format(*map(_number, found.groups()), g)
            return re.sub(r",? under \$g\(\\Delta\) = \\Delta\$", "", text)
    return None


def _value(axis: str, text: str) -> str:
    if isinstance(text, TeX):
        return text
    if axis in ("policy", "against"):
        return _latex_policy(text)
    if axis == "g":
        return f"${g}$" if (g := _formula(text)) else _objective(text) or latex_text(text)
    if axis == "rewards":
        return latex_text(text[:1].upper() + text[1:].replace(":", ", ").replace("=", " = "))
    if axis == "instance" and (family := _FAMILY.fullmatch(text)):
        names = {"gap": r"\Delta", "smallest": r"\Delta_{\min}", "largest": r"\Delta_{\max}"}
        pairs = (item.split("=") for item in family[3].split(","))
        sizes = [f"${names.get(x, '{mu}')} = {_number(y)}$" for x, y in pairs]
        return ", ".join([f"$K = {family[2]}$", *sizes]).replace("{mu}", r"\mu^*")
    return f"${_number(text)}$" if axis in SYMBOLS and text else latex_text(text)


def values(axis: str, texts: Iterable[str]) -> list[str]:
    """Return a column of one axis's values as LaTeX."""
    texts = list(texts)
    found = {text: _value(axis, text) for text in texts}
    uses = collections.Counter(found.values())
    return [found[text] if uses[found[text]] == 1 else latex_text(text) for text in texts]


def _is_said_already(axis: str, text: str, row: Mapping[str, Any], axes: Collection[str]) -> bool:
    """Return whether the row's measure already names this g, or its instance these arms."""
    if axis == "arms":
        return "instance" in axes and bool(_FAMILY.fullmatch(str(row["instance"])))
    return axis == "g" and "measure" in row and bool(_NAMED_MEASURE.fullmatch(text))


def problem(row: Mapping[str, Any], axes: Collection[str]) -> str:
    """Return these axes of a row as LaTeX, such as "Gaussian rewards, $K = 5$"."""
    forms = {"rewards": "{} rewards", "against": "against {}"}
    forms |= {"gap_range": "gaps in {}", "mean_range": "means in {}"}
    parts = []
    for axis in axes:
        text = axis_value(axis, row[axis])
        if not text or _is_said_already(axis, text, row, axes):
            continue
        value = _value(axis, text)
        if axis in SYMBOLS and (axis != "g" or _formula(text)):
            parts.append(f"{SYMBOLS[axis][:-1]} = {value[1:]}")
        else:
            is_own_g = axis == "g" and not _objective(text)
            parts.append(f"$g$ = {value}" if is_own_g else forms.get(axis, "{}").format(value))
    return ", ".join(parts)
