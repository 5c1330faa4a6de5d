"""The rules of docs/development.md."""

import ast
import graphlib
from pathlib import Path

import gregret_jax as gr

PACKAGE = Path(gr.__file__).parent
ORDER = [
    *("options", "objectives", "rewards", "problem", "policies", "engines", "evaluator", "exact"),
    *("estimation", "bounds"),
    *("naming", "reading", "records", "search", "tuning", "optimal", "sweeps"),
    *("present", "plots", "cli"),
]
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def rank(part):
    return -1 if part.startswith("_") else ORDER.index(part.removesuffix(".py"))


def test_imports_point_one_way():
    for path, tree in TREES.items():
        if path.parts[0].startswith("__"):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gregret_jax"):
                for part in node.module.split(".")[1:2] or [x.name for x in node.names]:
                    assert rank(part) <= rank(path.parts[0]), f"{path} imports {part}"


def test_engines_searches_and_tuning_name_no_objective_or_wrapper():
    for path, tree in TREES.items():
        if path.parts[0] in ("engines", "search", "tuning"):
            used = {getattr(x, field, None) for x in ast.walk(tree) for field in ("id", "attr")}
            assert used.isdisjoint({"SimpleRegret", "CVaR", "Tail", "Batched", "Delayed"}), path


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gregret_jax."):
            module = Path(*node.module.split(".")[1:])
            for path in (module, *(module / x.name for x in node.names)):
                yield from {path.with_suffix(".py")} & TREES.keys()


def test_no_import_goes_in_a_circle_and_the_root_has_no_private_file():
    graph = {path: set(imported_by(tree)) for path, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)
    assert not list(PACKAGE.glob("_[a-z]*.py"))
