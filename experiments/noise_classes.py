"""Each policy's worst case over a class of rewards, beside its plain one. A second run resumes."""

import jax
import numpy as np

import gregret_jax as gr
from experiments.atlas import outwards
from experiments.report import arguments, options_with_docs, perform, publish, with_error
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

TRANSFORMS = {"power:1": "identity", "power:2": "square"}
PLAIN = {"subgaussian": "gaussian", "bounded": "bernoulli"}
# These play both classes, and are in the bounded one for comparison.
IN_BOTH = ["moss", "kl-ucb", "thompson"]


def policies_for(rewards):
    """Every built-in that can play the subgaussian class, or those that need the bounded one."""
    able = [name for name, kind in POLICIES.items() if supports(kind, rewards)]
    if rewards == "subgaussian":
        return able
    return [name for name in able if not supports(POLICIES[name], "subgaussian")] + IN_BOTH


def searched(report, folder, rewards, policies):
    spec = {"kind": "search", "rewards": rewards, "policies": policies, "g": list(TRANSFORMS)}
    spec |= {"arms": 10, "horizon": 1000, "runs": 96}
    spec |= {"search": {"steps": 20, "starts": 2, "certify": False}}
    spec |= {"sigma": 0.5} if "gaussian" in rewards else {}
    spec |= report.size({}, {"policies": policies[1:2], "arms": 2, "horizon": 30, "runs": 8})
    gr.sweep(spec, folder / rewards)
    return gr.load(folder / rewards).squeeze(["arms", "sigma", "horizon"])


def cell(found):
    marks = " †" * found.dominated.item() + " ‡" * (not found.settled.item())
    return with_error(found.regret.item(), found.stderr.item()).replace(" ", "") + marks


def policy_tables(report, folder):
    panels = report.panels(len(TRANSFORMS), len(PLAIN), height_ratios=[3, 1], sharey="row")
    report.figures[-1].set_figheight(8)
    for axes, (rewards, plain) in zip(panels, PLAIN.items(), strict=True):
        both = {x: searched(report, folder, x, policies_for(rewards)) for x in (plain, rewards)}
        order = both[rewards].regret.sel(g="power:1").to_series().sort_values().index
        for ax, (g, title) in zip(axes, TRANSFORMS.items(), strict=True):
            values = [data.regret.sel(g=g, policy=order) for data in both.values()]
            ax.hlines(order, *values, color="0.7", linewidth=1)
            for name, marker, regret in zip(both, "os", values, strict=True):
                ax.plot(regret, order, marker, markersize=4.5, label=name)
            ax.set(title=title, xscale="log", xlabel="worst-case g-regret")
            ax.xaxis.set(major_formatter="{x:g}", minor_formatter="")
            ax.xaxis.get_major_locator().set_params(subs=(1, 3))
        axes[0].invert_yaxis()
        axes[0].legend(loc="upper right")
        columns = [(g, name) for g in TRANSFORMS for name in both]
        report.table(
            ["Policy", *(f"{TRANSFORMS[g].title()}, {name}" for g, name in columns)],
            [[x, *(cell(both[name].sel(policy=x, g=g)) for g, name in columns)] for x in order],
        )


def moss_table(report):
    """MOSS's worst case over sqrt(K T), from below and from above, and its best c."""
    key, rows, g = jax.random.key(0), [], gr.Identity()
    for arms in report.size([2, 10, 100, 1000], [2]):
        horizon = arms * report.size(10**6, 10)
        size = {"arms": arms, "horizon": horizon, "rewards": "subgaussian", "key": key}
        rate, is_best = (arms * horizon) ** 0.5, np.arange(arms) == 0
        gaps = np.geomspace(0.5, 6, 60)[:, None] * (arms / horizon) ** 0.5 * ~is_best
        bandit = gr.Subgaussian.from_gaps(gaps, scale=gr.per_arm(1.0 * is_best))
        found = gr.exact_regret(gr.MOSS(), bandit, horizon=horizon).max()
        proved = {
            c: gr.certified_upper(gr.MOSS(c), g, **size).value / rate
            for c in report.size([1.4, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 4], [4])
        }
        best = min(proved, key=proved.get)
        bounds = [outwards(proved[c], np.ceil) for c in (4, best)]
        rows.append([arms, outwards(found / rate, np.floor), bounds[0], f"{best}: {bounds[1]}"])
    report.table(["K", "Found, c = 4", "Proved, c = 4", "c with the least proof"], rows)

    rows = []
    for arms in report.size([2, 10], []):
        rows.append([arms])
        for rewards in "gaussian", "subgaussian":
            size = {"arms": arms, "horizon": 1000, "rewards": rewards, "key": key, "runs": 96}
            tuned = gr.tune(gr.MOSS(), g, parameters={"c": (0.5, 8)}, certify=False, **size)
            worst = np.array([tuned.worst.regret, tuned.worst.stderr]) / (1000 * arms) ** 0.5
            shown = f"{worst[0]:.3f}" if tuned.worst.engine == "exact" else with_error(*worst)
            rows[-1].append(f"{tuned.setting['c']:.2g}: {shown}")
    report.table(["K", "Best c, Gaussian", "Best c, subgaussian"], rows)


def main():
    parser = arguments(__doc__)
    options = options_with_docs(parser, "noise.md")

    def run(report):
        policy_tables(report, options.out / "noise")
        moss_table(report)

    report = perform("noise", run, options)
    if options.docs:
        publish(report, options.out, "noise.md")


if __name__ == "__main__":
    main()
