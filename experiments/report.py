"""Where an experiment puts its figure and its tables."""

import argparse
import re
import shutil
import zlib
from pathlib import Path

import jax
import matplotlib
import numpy as np
from matplotlib.figure import Figure

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
# Okabe and Ito's palette, in the order that the library's plots use.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
STYLE = {
    "axes.prop_cycle": matplotlib.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "pdf.fonttype": 42,
}


class Report:
    def __init__(self, name, quick):
        self.name, self.quick = name, quick
        self.figures, self.tables = [], []
        self._key = jax.random.key(zlib.crc32(name.encode()))

    def key(self):
        """A fresh key. An experiment's keys are the same alone as among the others."""
        self._key, key = jax.random.split(self._key)
        return key

    def size(self, full, quick):
        return quick if self.quick else full

    def panels(self, columns=1, rows=1, **options):
        """The axes of a new figure."""
        width = 5.5 if columns == 1 else min(4.2 * columns, 12)
        self.figures.append(Figure(figsize=(width, 3.5 * rows), layout="constrained"))
        return self.figures[-1].subplots(rows, columns, **options)

    def table(self, headings, rows):
        first, *rest = (f"| {' | '.join(map(str, line))} |" for line in [headings, *rows])
        self.tables.append("\n".join([first, "|---" * len(headings) + "|", *rest]))

    @property
    def markdown(self):
        return "\n\n".join(self.tables)


def with_error(mean, stderr):
    if stderr <= 1e-12 * abs(mean):
        return f"{mean:,.4g} ± 0"
    decimals = max(0, 1 - int(np.floor(np.log10(stderr))))
    return f"{mean:,.{decimals}f} ± {stderr:,.{decimals}f}"


def power_of_ten(value):
    return f"{value:.0e}".replace("e+0", "e").replace("e+", "e")


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    parser.add_argument("--format", choices=["png", "pdf", "svg"], default="png")
    return parser


def options_with_docs(parser, page):
    parser.add_argument("--docs", action="store_true", help=f"also update docs/{page}")
    options = parser.parse_args()
    if options.docs and (options.quick or options.format != "png"):
        parser.error("--docs takes full-size PNG results; leave out --quick and --format")
    return options


def perform(name, experiment, options):
    """Run one experiment, save what it made under `options.out`, and print its tables."""
    options.out.mkdir(parents=True, exist_ok=True)
    report = Report(name, options.quick)
    with matplotlib.rc_context(STYLE):
        experiment(report)
        for number, figure in enumerate(report.figures):
            suffix = f"_{number + 1}" if number else ""
            figure.savefig(options.out / f"{name}{suffix}.{options.format}", dpi=110)
    if report.tables:
        (options.out / f"{name}.md").write_text(report.markdown + "\n", encoding="utf-8")
        print(report.markdown, end="\n\n", flush=True)
    return report


def publish(report, folder, page):
    """Copy the figures to the manual, and replace the tables between this experiment's markers."""
    (DOCS / "figures").mkdir(exist_ok=True)
    for figure in folder.glob(f"{report.name}*.png"):
        shutil.copy(figure, DOCS / "figures")
    page = DOCS / page
    between = rf"(<!-- {report.name} -->\n).*?(<!-- end -->)"
    text = re.sub(
        between,
        lambda match: f"{match[1]}\n{report.markdown}\n\n{match[2]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, encoding="utf-8")


def main(experiment):
    script = experiment.__globals__
    perform(Path(script["__file__"]).stem, experiment, arguments(script["__doc__"]).parse_args())
