"""A sweep's report as one self-contained HTML page, with no scripts or external files."""

import base64
import io
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from gregret_jax._support.markup import TEMPLATES
from gregret_jax.present.report_figures import figures_of
from gregret_jax.records.listing import listing_of

_MOST_ROWS = 2000


def title_of(data: xr.Dataset) -> str:
    kind = "Worst-case searches" if data.attrs["kind"] == "search" else "Simulations"
    return data.attrs["title"] or kind


def page_of(data: xr.Dataset, rows: pd.DataFrame) -> str:
    table, title = listing_of(rows, _MOST_ROWS), title_of(data)
    done, cells = int(data["complete"].sum()), data["complete"].size
    return TEMPLATES.get_template("report.html").render(
        title=title,
        status=f"{done:,} of {cells:,} cells are finished. Rewards: {data.attrs['rewards']}.",
        is_unfinished=done < cells,
        table=table,
        latex=table.latex(title, "longtable"),
        figures=[(caption, *_picture(figure)) for caption, figure in figures_of(data, rows)],
        origin=_origin(data),
        spec=data.attrs["spec"],
    )


def _picture(figure: Figure) -> tuple[int, str]:
    """Return a figure's width in CSS pixels, and its PNG in base64."""
    picture = io.BytesIO()
    with warnings.catch_warnings():
        # The font may lack a label's characters. The table beside the figure shows them.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=140)
    return round(96 * figure.get_figwidth()), base64.b64encode(picture.getvalue()).decode()


def _origin(data: xr.Dataset) -> dict[str, str]:
    """Return the report's provenance: the study, seed, runs, engines, devices and versions."""

    def distinct(name: str) -> str:
        values = {x for joined in np.unique(data[name].values) for x in joined.split("; ")}
        return "; ".join(sorted(values - {""})) or "none yet"

    runs = [x for x in data["runs"].values[data["complete"].values].tolist() if x] or [0]
    return {
        "Study": f"{data.attrs['study']}, store format {data.attrs['format_version']}",
        "Seed": str(data.attrs["base_seed"]),
        "Runs for each sampled estimate": " to ".join(
            f"{x:,}" for x in sorted({min(runs), max(runs)})
        ),
        "Engines": distinct("engine"),
        "Devices": distinct("device"),
        "Versions": distinct("versions"),
    }
