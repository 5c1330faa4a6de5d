"""A stored result is reused only if the objective behind it is known to be the same."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax.records.identity import g_identity

SPEC = {"policies": "uniform", "instances": [0.5, 0.4], "horizon": 10, "runs": 8}
SOURCE = """
import os
import numpy as np
import gregret_jax as gr

LIMITS = {"pulls": 5000}

def capped(pulls):
    return np.minimum(pulls, LIMITS["pulls"])

class Scaled(gr.Objective):
    def charges(self, runs):
        return 1 * capped(runs.pulls) * float(os.environ.get("A_SCALE", 1))
"""


def defined(source):
    names = {"__name__": "mine"}
    exec(source, names)
    return names["Scaled"]()


def test_a_sweep_computes_an_edited_objective_again(tmp_path):
    def regret(source):
        reused = gr.sweep(SPEC | {"g": defined(source)}, tmp_path).reused
        return reused, gr.load(tmp_path)["regret"].item()

    _, first = regret(SOURCE)
    assert regret(SOURCE.replace("class", "# A comment.\nclass")) == (1, first)
    assert regret(SOURCE.replace("1 *", "100 *")) == (0, pytest.approx(100 * first))


def test_each_kind_of_edit_gives_another_identity(monkeypatch):
    edits = [("5000", "6000"), ("np.minimum", "np.fmin"), ("charges", "checked_charges")]
    sources = [SOURCE, *(SOURCE.replace(*edit) for edit in edits)]
    identities = [g_identity(defined(source)) for source in sources]
    monkeypatch.setenv("A_SCALE", "2")
    assert len({*identities, g_identity(defined(SOURCE))}) == 5


def test_an_edited_subclass_of_timed_has_another_identity():
    def timed(factor):
        class Scaled(gr.Timed):
            def terms(self, outcomes, weights):
                return factor * outcomes

        return g_identity(Scaled.discount(0.9))

    assert timed(2) == timed(2) != timed(3) != g_identity(gr.Timed.discount(0.9))


@pytest.mark.extended
def test_the_identity_is_the_same_in_another_process():
    script = f"{SOURCE}\nfrom gregret_jax.records.identity import *\nprint(g_identity(Scaled()))"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert printed.strip() == g_identity(defined(SOURCE))


@pytest.mark.extended
def test_a_saved_worst_case_refuses_an_edited_objective(tmp_path, key):
    size = {"arms": 2, "horizon": 10, "runs": 8, "steps": 1, "key": key}
    worst = gr.worst_case(gr.Uniform(), defined(SOURCE), **size)
    worst.save(path := tmp_path / "worst.npz")
    np.testing.assert_equal(gr.WorstCase.load(path, g=defined(SOURCE)).regret, worst.regret)
    with pytest.raises(ValueError, match="computes something else"):
        gr.WorstCase.load(path, g=defined(SOURCE.replace("1 *", "100 *")))


def test_a_global_that_shares_an_attributes_name_plays_no_part():
    assert g_identity(defined(f"{SOURCE}\npulls = 3")) == g_identity(defined(SOURCE))


@pytest.mark.parametrize("decorator", ["functools.cache", "functools.singledispatch", "jax.jit"])
def test_an_edit_behind_a_decorator_gives_another_identity(decorator):
    helper = f"import functools, jax\n@{decorator}\ndef limit(_): return 5000\n"
    source = helper + SOURCE.replace('LIMITS["pulls"]', "int(limit(0))")
    assert g_identity(defined(source)) != g_identity(defined(source.replace("n 5000", "n 6000")))


def test_an_objective_on_the_usual_libraries_keeps_its_identity():
    imports = "import functools\nfrom jax.numpy import where, sum\nfrom scipy.stats import norm\n"
    helper = "@functools.cache\ndef limit(): return sum(where(True, norm.cdf(1), 0))\n"
    source = imports + helper + SOURCE.replace('LIMITS["pulls"]', "float(limit())")
    assert g_identity(defined(source)) == g_identity(defined(source))
