"""A store whose index is damaged still offers its studies."""

import shutil
from pathlib import Path

import pytest

import gregret_jax as gr

STORES = Path(__file__).parents[1] / "stores" / "format-1"


@pytest.mark.parametrize(
    "index",
    [
        "",
        "[1]",
        '{"format_version": 1}',
        '{"format_version": 1, "latest": ["a"]}',
        '{"format_version": null, "latest": "a"}',
    ],
)
@pytest.mark.filterwarnings("ignore:.*gregret-store.json is damaged")
def test_the_studies_are_listed(tmp_path, index):
    for name in "simulate", "search":
        shutil.copytree(STORES / name, tmp_path, dirs_exist_ok=True)
    (tmp_path / "gregret-store.json").write_text(index)
    with pytest.raises(ValueError, match=r"222fd20f737b, e5273396b332"):
        gr.load(tmp_path)
    assert gr.load(tmp_path, study="222fd20f737b").attrs["kind"] == "search"
