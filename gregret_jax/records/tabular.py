"""`to_pandas`, `to_xarray` and `to_latex`, for a result that can list its estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gregret_jax._support.markup import Shown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Tabular(Shown):
    """A result that exports to pandas, xarray and LaTeX, which are imported on first use."""

    def _records(self) -> list[dict[str, Any]]:
        """Return a dict of columns for each estimate that the result holds."""
        raise NotImplementedError

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each policy, with its problem, estimate, flags, `means` and `gaps`."""
        from gregret_jax.records.rows import rows_of

        return rows_of(self)

    def to_xarray(self) -> "xr.Dataset":
        """Return the rows of `to_pandas` along an axis `policy`, with an axis `arm` for arrays."""
        rows = self.to_pandas().set_index("policy")
        by_arm = {x: (("policy", "arm"), np.stack(rows.pop(x).tolist())) for x in ("means", "gaps")}
        data = rows.to_xarray().assign(by_arm)
        # Convert text to NumPy's own strings, which netCDF can hold.
        texts = {
            x: v.astype(object).astype(str)
            for x, v in data.variables.items()
            if v.dtype.kind not in "biuf"
        }
        return data.assign(texts)

    def to_latex(self) -> str:
        """Return a LaTeX table of the estimates and their flags. It needs the package booktabs."""
        from gregret_jax.records.listing import listing_of

        # Leave out the theorems' bounds, so that the table fits a page.
        rows = self.to_pandas().drop(columns=["minimax_lower", "minimax_upper"], errors="ignore")
        return listing_of(rows.dropna(axis="columns", how="all")).latex()
