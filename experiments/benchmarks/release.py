"""Time searches, commands and the slow corners beside an earlier commit, in one run.

Prints Markdown. Each timing has a process of its own. It needs git, and Linux or macOS.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.benchmarks.timing import hardware
from experiments.benchmarks.workloads import WORK

ROOT = Path(__file__).resolve().parents[2]
PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024
DEMO = "search --policy moss --g power:0.5 --arms 10 --sigma 1 --horizon"
MEANS = ",".join(f"{0.9 - 0.8 * arm / 9:.6f}" for arm in range(10))
# In this order, since the first fills the compilation cache for the second.
COMMANDS = {
    "The demo's command, empty cache": f"{DEMO} 1e4",
    "The demo's command, full cache": f"{DEMO} 1e4",
    "The demo's command at T = 1e7": f"{DEMO} 1e7",
    "The same for kl-UCB++ at T = 1e7": f"{DEMO.replace('moss', 'kl-ucb++')} 1e7",
    "Tuning UCB1": "tune --policy ucb1 --parameter a=0.1:8 --arms 5 --horizon 1000",
    "`gregret --help`": "--help",
    "A mistyped option": "search --polcy moss",
}
# First calls, as in a new notebook. A program that prints a number last has timed itself.
PROGRAMS = {
    "`compare` of four policies for two g": """
import jax, gregret_jax as gr
for g in gr.Identity(), gr.Power(0.5):
    policies = [gr.UCB1(), gr.MOSSAnytime(), gr.IMED(), gr.Thompson()]
    gr.compare(policies, g, arms=4, horizon=250, runs=64, key=jax.random.key(0))
""",
    "`check_policy(UCB1())`, after the imports": """
import time, gregret_jax as gr
check, policy, started = gr.check_policy, gr.UCB1(), time.perf_counter()
check(policy)
print(time.perf_counter() - started)
""",
}
SETTINGS = json.dumps([f"ucb1:a={1 + i / 1000}" for i in range(3000)])
POWERS = json.dumps([f"power:{0.1 + i / 1000}" for i in range(1000)])
SMALL = "horizon = 200\nruns = 64\ninstances = [{ means = [0.5, 0.4, 0.3] }]\n"
REPORTS = {
    "`report` of 3,000 settings": f"{SMALL}policies = {SETTINGS}",
    "`report` of 1,000 g": f'{SMALL}policies = "ucb1"\ng = {POWERS}',
}
# The earlier commit would take hours over these.
LONG_COMMANDS = {
    "The demo's command at T = 1e12": f"{DEMO} 1e12",
    "Bernoulli UCB1, T = 1e9, 1,000 runs": (
        f"run --policy ucb1 --rewards bernoulli --means {MEANS} --horizon 1e9 --runs 1000"
    ),
}


def run(source, cache, *arguments):
    """The seconds, the peak memory in MB and the output of Python with the package in `source`."""
    environment = os.environ | {"PYTHONPATH": str(source), "XDG_CACHE_HOME": str(cache)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    started = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=cache.parent, env=environment, **pipes
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and "--polcy" not in arguments:
        raise RuntimeError(output)
    return time.perf_counter() - started, usage.ru_maxrss / PER_MB, output


def show(name, before, after, memory, found=""):
    earlier = ["", ""] if before is None else [f"{before:.3g} s", f"{before / after:.1f}"]
    # A child's peak starts at this process's own, so a smaller one cannot be read.
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / PER_MB
    peak = f"{memory:,.0f} MB" if memory > own else ""
    cells = [name, earlier[0], f"{after:.3g} s", earlier[1], peak, found]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows whose name has one of these")
    parser.add_argument("--against", default="3738b7c", metavar="COMMIT")
    parser.add_argument("--quick", action="store_true", help="a small problem, to check the script")
    options = parser.parse_args()
    words = options.words or (["--help", "1e4 rounds"] if options.quick else [""])

    def chosen(rows):
        return [name for name in rows if any(word in name for word in words)]

    print(f"{hardware()}\n\n| Work | {options.against} | Now | Ratio | Peak memory | Found |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        earlier, cache = Path(scratch, "earlier"), Path(scratch, "cache")
        subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, earlier], check=True)
        subprocess.run(["git", "checkout", "-q", options.against], cwd=earlier, check=True)
        for source in earlier, ROOT:
            run(source, cache, "-m", "compileall", "-q", source / "gregret_jax")
        script = Path(__file__).resolve().with_name("workloads.py")
        for name in chosen(WORK):
            size = ("100", "1") if options.quick else ("1", "3")
            results = [run(source, cache, script, name, *size) for source in (earlier, ROOT)]
            then, now = (json.loads(output.splitlines()[-1]) for *_, output in results)
            found = "; ".join(f"{mean:,.5g} ± {error:.2g}" for _, mean, error in (then, now))
            show(name, then[0], now[0], results[1][1], found)
        if chosen(["The tutorial"]):
            page = (earlier / "docs/tutorial.md").read_text()
            tutorial = page.partition("```python")[2].partition("```")[0]
            then = run(earlier, cache, "-c", tutorial)[0]
            show("The tutorial", then, *run(ROOT, cache, "-c", tutorial)[:2])
            caching = f"import gregret_jax; gregret_jax.use_disk_cache(){tutorial}"
            again = [run(ROOT, cache, "-c", caching) for _ in range(2)][1]
            show("The tutorial, with a full disk cache", then, *again[:2])
        for name in chosen(PROGRAMS):
            both = [run(source, cache, "-c", PROGRAMS[name]) for source in (earlier, ROOT)]
            show(name, *(float(output or taken) for taken, _, output in both), both[1][1])
        for name in chosen(REPORTS):
            (spec := Path(scratch, "spec.toml")).write_text(REPORTS[name])
            store = tempfile.mkdtemp(dir=scratch)
            run(earlier, cache, "-m", "gregret_jax", "sweep", spec, "--out", store)
            then, now = (
                run(x, cache, "-m", "gregret_jax", "report", store) for x in (earlier, ROOT)
            )
            show(name, then[0], *now[:2])
        for name in chosen(COMMANDS):
            command = "-m", "gregret_jax", *COMMANDS[name].split()
            then, now = (
                run(source, cache.with_name(f"cache-{source.name}"), *command)
                for source in (earlier, ROOT)
            )
            show(name, then[0], *now[:2])
        for name in chosen(LONG_COMMANDS):
            command = "-m", "gregret_jax", *LONG_COMMANDS[name].split()
            seconds, memory, output = run(ROOT, cache.with_name("long"), *command)
            found = [line for line in output.splitlines() if " +- " in line][-1].split()
            place = found.index("+-")
            show(name, None, seconds, memory, f"{found[place - 1]} ± {found[place + 1]}")


if __name__ == "__main__":
    main()
