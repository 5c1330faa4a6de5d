"""The minimax constants, and each built-in's distance from them. Run it again to resume."""

import concurrent.futures
import json
import multiprocessing
import time
import zlib

import jax
import numpy as np
import pandas as pd

import gregret_jax as gr
from experiments.atlas import outwards
from experiments.report import HERE, arguments, options_with_docs, perform, publish, with_error
from gregret_jax import naming
from gregret_jax._support.lookup import parameters_of
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

ARMS, HORIZON, SIGMA = (5, 10, 2, 3), 300, 0.5
#: Each g's name, and the power of sigma sqrt(K / T) that, times T, is its unit.
TRANSFORMS = {
    "sqrt": ("square root", 0.5),
    "power:2": ("square", 2),
    "identity": ("identity", 1),
    "hinge:0.1": ("hinge at 0.1", 1),
}
LEFT_OUT = "softmax", "successive-rejects", "sequential-halving", "top-two-thompson"
BUILT_INS = [
    name
    for name, kind in POLICIES.items()
    if supports(kind, "gaussian") and not kind.full_information and name not in LEFT_OUT
]
SHOWN = "ucb1", "moss", "ocucb"
TUNED_ON = [(arms, g) for arms in (5, 10) for g in ("sqrt", "power:2")]


def jobs(quick):
    """Those that share compiled code are neighbours."""
    problems = [(arms, g) for arms in ARMS for g in TRANSFORMS]
    if quick:
        return [(*problem, x) for problem in [(2, "sqrt"), (3, "sqrt")] for x in ("best", "moss")]
    tunable = [
        x for x in BUILT_INS if any("tune" in f.metadata for f in parameters_of(POLICIES[x]))
    ]
    return [
        *((*problem, "best") for problem in problems),
        *((*problem, f"{name} tuned") for name in tunable for problem in TUNED_ON),
        *((*problem, name) for name in BUILT_INS for problem in problems),
    ]


def measure(job, quick):
    (arms, g, name), started = job, time.perf_counter()
    key, loss = jax.random.key(zlib.crc32(repr(job).encode())), naming.transform(g)
    problem = {"arms": arms, "horizon": 30 if quick else HORIZON, "sigma": SIGMA, "key": key}
    row = {"arms": arms, "g": g, "policy": name, "horizon": problem["horizon"]}
    if name == "best":
        budget = {"steps": 120, "runs": 512} if (arms, g) in TUNED_ON else {}
        best = gr.minimax(loss, **problem, **({"steps": 2, "runs": 16} if quick else budget))
        worst, row = best.worst, row | {"lower": best.lower, "upper": best.upper}
    elif name.endswith("tuned"):
        tuned = gr.tune(naming.policy(name.split()[0]), loss, **problem, runs=128, certify=False)
        worst, row = tuned.worst, row | {"setting": naming.describe(tuned.policy)}
    else:
        worst = gr.worst_case(naming.policy(name), loss, **problem, runs=128, certify=False)
    found = {x: getattr(worst, x) for x in ("regret", "stderr", "settled", "dominated")}
    is_close = (arms, g) in TUNED_ON and (name == "best" or name.endswith("tuned"))
    if is_close and worst.final_runs and not quick:
        # These are close, so each instance is measured again, with many more runs.
        size = {"horizon": HORIZON, "key": jax.random.fold_in(key, 1), "rtol": 7e-4}
        again = gr.measure(worst.policy, worst.bandit, loss, **size)
        found |= {"regret": again.mean, "stderr": again.stderr, "dominated": again.dominated}
        row |= {"upper": again.mean} if name == "best" else {}
    return row | found | {"seconds": round(time.perf_counter() - started)}


def results(options):
    path = options.out / f"minimax{'-quick' * options.quick}.jsonl"
    options.out.mkdir(parents=True, exist_ok=True)
    rows = [*map(json.loads, path.read_text().splitlines())] if path.exists() else []
    done = {(row["arms"], row["g"], row["policy"]) for row in rows}
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.processes, spawn) as pool:
        waiting = [job for job in jobs(options.quick) if job not in done]
        # In fours, so that a process has a use for what it compiled.
        for row in pool.map(measure, waiting, [options.quick] * len(waiting), chunksize=4):
            rows.append(row)
            with path.open("a") as file:
                print(json.dumps(row), file=file)
    return pd.DataFrame(rows)


def unit(arms, g, horizon):
    return horizon * (SIGMA * np.sqrt(arms / horizon)) ** TRANSFORMS[g][1]


def marks(row):
    return " †" * bool(row.dominated) + " ‡" * (not row.settled)


def constant(row):
    scale = unit(row.arms, row.g, row.horizon)
    if row.arms == 2:
        low, high = np.floor(1e4 * row.lower / scale), np.ceil(1e4 * row.upper / scale)
        return f"{low / 1e4:.4f} to {high / 1e4:.4f}"
    found = with_error(row.upper / scale, row.stderr / scale)
    return f"{outwards(row.lower / scale, np.floor)} to {found}{marks(row)}"


def draw(report, table):
    best = table[table.policy == "best"].set_index(["arms", "g"], drop=False).sort_index()
    others = table[table.policy != "best"]
    top = best.loc[list(zip(others.arms, others.g, strict=True))]
    error = np.hypot(others.stderr, top.stderr.values * (top.arms.values > 2))
    excess = others.regret - top.upper.values
    others = others.assign(ratio=others.regret / top.upper.values, errors=excess / error)
    arms, losses = sorted(set(table.arms)), [g for g in TRANSFORMS if g in set(table.g)]
    titles = [TRANSFORMS[g][0] for g in losses]
    report.table(["K", *titles], [[k, *(constant(best.loc[k, g]) for g in losses)] for k in arms])

    is_tuned = others.policy.str.endswith("tuned")
    plain = others[~is_tuned].set_index(["policy", "g", "arms"]).sort_index()
    order = plain.ratio.groupby("policy").median().sort_values().index
    ends = arms[0], arms[-1]
    report.table(
        [f"K = {', '.join(map(str, ends))}", *titles],
        [
            [name]
            + [
                ", ".join(f"{x.ratio:.2f}{marks(x)}" for x in (plain.loc[name, g, k] for k in ends))
                for g in losses
            ]
            for name in order
        ],
    )
    rivals = [
        rows.assign(errors=rows.errors.min()).loc[rows.regret.idxmin()]
        for problem, rows in others.groupby(["arms", "g"])
        if problem in TUNED_ON
    ]
    report.table(
        [
            "K",
            "g",
            "Trained",
            "Best built-in",
            "Its worst case",
            "Least lead over any, in standard errors",
        ],
        [
            [
                *(
                    x.arms,
                    TRANSFORMS[x.g][0],
                    with_error(*best.loc[x.arms, x.g][["upper", "stderr"]]),
                ),
                *(
                    x.setting if x.policy.endswith("tuned") else x.policy,
                    with_error(x.regret, x.stderr),
                ),
                f"{x.errors:.1f}",
            ]
            for x in rivals
        ],
    )

    for ax, g in zip(np.ravel(report.panels(len(losses))), losses, strict=True):
        rows = best[best.g == g]
        scale = unit(rows.arms.values, g, rows.horizon.values)
        for name, marker in zip([x for x in SHOWN if x in order], "s^v", strict=False):
            ax.plot(arms, plain.loc[name, g].regret[arms] / scale, f"{marker}-", ms=4, label=name)
        sides = rows.lower / scale, rows.upper / scale
        ax.fill_between(arms, *sides, color="0.85", label="the minimax value lies here")
        ax.plot(arms, sides[1], "ko-", ms=4, label="solved or trained")
        ax.set(title=TRANSFORMS[g][0], xlabel="K", xticks=arms, ylim=(0, None))
    report.figures[-1].supylabel("worst case, in the table's units", fontsize="medium")
    report.figures[-1].legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--processes", type=int, default=1, help="how many problems run at once")
    options = options_with_docs(parser, "minimax-table.md")
    table = results(options)
    report = perform("minimax", lambda report: draw(report, table), options)
    table.to_csv(
        (HERE if options.docs else options.out) / "minimax.csv", index=False, float_format="%.6g"
    )
    if options.docs:
        publish(report, options.out, "minimax-table.md")


if __name__ == "__main__":
    main()
