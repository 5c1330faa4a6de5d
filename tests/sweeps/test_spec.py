"""Specs and instance files as people save them. A dry run's study id covers every cell."""

from pathlib import Path

import pytest

import gregret_jax as gr
from gregret_jax.sweeps.spec import read_spec

CLEAN = """policies = ["moss", "ucb1:a=2"]
g = "sqrt"
horizon = [1000, 1000000]
arms = 3
runs = 100

[[instances]]
family = "equal-gaps"
gap = [0.1, 0.2, 0.3]
"""
MEANS = [[0.5, 0.25, 0.125], [0.9, -0.1, 1]]
NAMES = ["first", "second é"]


@pytest.fixture
def spec(tmp_path):
    def read(content):
        path = tmp_path / "spec.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_spec(path)

    return read


@pytest.fixture
def csv(tmp_path):
    def read(content, **options):
        path = tmp_path / "means.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        entry = {"csv": path, **options}
        return read_spec({"policies": "moss", "horizon": 10, "instances": entry}).instances

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# Données\n\n{CLEAN}".encode("cp1252"),
        CLEAN.upper(),
        CLEAN.replace("1000000", "1e6").replace("100\n", '"1e2"\n').replace("= 3", "= [3.0]"),
        CLEAN.replace("policies", "Policies").replace("arms", "ARMS"),
        CLEAN.replace('"ucb1:a=2"', '{ name = "ucb1", a = 2 }, "MOSS"'),
        CLEAN.replace("[0.1, 0.2, 0.3]", "{ from = 0.1, to = 0.3, points = 3 }"),
        CLEAN.replace("[1000, 1000000]", "{ from = 1e3, to = 1e6, points = 2, log = true }"),
    ],
)
def test_a_spec_may_be_written_in_many_ways(spec, content):
    clean, study = spec(CLEAN), spec(content)
    assert (study.cells, study.axes, study.runs) == (clean.cells, clean.axes, 100)
    assert study.transforms == [("power:0.5", gr.Power(0.5))]
    assert [x.gaps.tolist() for x in study.instances] == [[0, x, x] for x in (0.1, 0.2, 0.3)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "line 3: .*'horizn'.*'horizon'"),
        ("gap =", "gpa =", "line 9: .*'gpa'.*'gap'"),
        ('"moss"', '"mos"', "line 1: .*'mos'.*'moss'"),
        ('"moss"', '{ name = "ucb2", alpah = 1 }', "line 1: .*'alpha'"),
        ('"moss"', '{ nme = "moss" }', "line 1: name is missing beside nme"),
        ("runs = 100", "runs = 1.5", "line 5: runs.*whole"),
        ("runs = 100", "runs = true", "line 5: runs must be a number"),
        ("runs = 100", "sigma = 0,5", "line 5: .*'sigma = 0,5'; TOML needs"),
        ("runs = 100", "sigma = [1, 0]", "line 5: sigma must be positive"),
        ("runs = 100", "Horizon = 5", "line 5: horizon is given twice"),
        ('"sqrt"', "“sqrt”", "line 2: .*straight quotes"),
        ("runs = 100", "runs =\xa0100", "line 5: .*invisible character"),
        ("runs = 100", "\xa0runs = 100", "line 5: .*invisible character"),
        ("0.3]", "0.3]\nseed = 1", "line 10: seed is under a heading"),
        ("0.3]", "nan]", "line 8: gaps must be finite"),
        ("0.3]", "0.3]\n[[instances]]\nmeans = [1, 0]\nbest = 1", "line 12: best"),
        ("arms = 3\n", "", "equal-gaps needs arms"),
        ("[1000, 1000000]", "[]", "line 3: horizon is empty"),
        ('g = "sqrt"', 'kind = "search"', "line 7: instances"),
        (
            'g = "sqrt"',
            'g = [{ name = "sqrt", label = "a" }, { name = "identity", label = "a" }]',
            "labelled 'a'",
        ),
        ('g = "sqrt"', 'title = "a\\nb"', "line 2: a label must be one line"),
        ("[0.1, 0.2, 0.3]", "{ from = 0, to = 1, points = 1e5 }", "400,000 cells, past the limit"),
        ("[0.1, 0.2, 0.3]", "{ from = 0, to = 1, points = 1e12 }", "points must be at most"),
        ("runs = 100", "runs = 1e9", "line 5: a cell would hold"),
    ],
)
def test_a_fault_in_a_spec_is_named_with_its_line(spec, old, new, message):
    with pytest.raises(ValueError, match=message):
        spec(CLEAN.replace(old, new, 1))


def test_a_search_is_checked_before_any_work(tmp_path):
    spec = {"kind": "search", "policies": "moss", "arms": 3, "horizon": 10}
    faults = {"g": "piecewise:0=1,1=1", "search": {"gap_range": [1, 0]}, "arms": 2000}
    for name, value in faults.items():
        with pytest.raises(ValueError, match=r"g\(0\) = 1|gap_range must|at most 1,000"):
            gr.sweep(spec | {name: value}, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("e*/*.toml")), ids=str)
@pytest.mark.extended
def test_the_shipped_specs_are_valid(path, tmp_path):
    summary = gr.sweep(path, tmp_path / "out", dry_run=True)
    assert summary.parts
    assert not summary.failed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        "0.5,0.25,0.125\n0.9,-0.1,1",
        "\ufeffA,B,C\r\n0.5,0.25,0.125\r\n\r\n0.9,-0.1,1\r\n,,\r\n",
        "0,5;0,25;0,125\n0,9;\u22120,1;1\n",
        "My study, 2nd try;;\n;;\nARM 1;ARM 2;ARM 3\n0,5;0,25;0,125;\n0,9;-0,1;1;\n",
        'sep=,\n"0,5","0,25","0,125"\n"0,9","-0,1",1\n',
        "a\tb\tc\r.5\t2.5E-1\t12.5%\r0.9\t-0.1\t1.\r".encode("utf-16"),
        "# from NumPy\n5.0e-01 2.5e-01  1.25e-01\n9.0e-01 -1.0e-01 1.0e+00\n",
        "a, b, c, Notes\n0.5, 0.25, 0.125, good\na, b, c, Notes\n0.9, -0.1, 1\n",
        ",,,\n,0.5,0.25,0.125\n,0.9,-0.1,1\n",
    ],
)
def test_a_file_of_means_may_be_saved_in_many_ways(csv, content):
    instances = csv(content)
    assert [x.means.tolist() for x in instances] == MEANS
    assert [x.label for x in instances] == ["(0.5, 0.25, 0.125)", "(0.9, -0.1, 1)"]


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        ("first,0.5,0.25,0.125\nsecond é,0.9,-0.1,1".encode("cp1252"), {}, NAMES),
        ("x;y;z;NAME\n0,5;0,25;0,125;first\n0,9;-0,1;1;second é", {}, NAMES),
        (",label,a,b,c\n0,first,0.5,0.25,0.125\n1,second é,0.9,-0.1,1", {}, NAMES),
        (",0,1,2\n0,0.5,0.25,0.125\n1,0.9,-0.1,1", {}, ["0", "1"]),
        ("year,a,b,c\n19,0.5,0.25,0.125\n23,0.9,-0.1,1", {"columns": [2, 3, 4]}, ["19", "23"]),
        ("1,0.5,0.25,0.125\n2,0.9,-0.1,1", {"labels": True}, ["1", "2"]),
        ("x,1,2,3\nfirst,0.5,0.25,0.125\nsecond é,0.9,-0.1,1", {"header": True}, NAMES),
    ],
)
def test_a_column_of_labels_is_no_arm(csv, content, options, labels):
    assert [(x.label, x.means.tolist()) for x in csv(content, **options)] == list(
        zip(labels, MEANS, strict=True)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,5,0,25\n0,9,0,1", "line 1: .*decimal commas"),
        ("0,1,2\n0.5,0.4,0.1", "line 1: .*arm numbers"),
        ("x,1,2,3\na,0.5,0.4,0.1", "line 1: .*arm numbers"),
        ("1,0.5,0.4\n2,0.9,0.1", "line 1: column 1.*row numbers"),
        ("0.5;0.4\n\n1,234;0.1", "line 3: '1,234'.*1234.*1.234"),
        ("a,b\n0.5,0.4\n0,5,0,4", "line 3: 4 cells under a header of 2"),
        ("a,b,sigma\n0.5,0.4,1", "line 1: column 'sigma'"),
        ("0.5,0.4,0.1\n0.9,0.1", "line 2: 2 means where 3 are expected"),
        ("0.5,,0.1", "line 1: a mean.*an empty cell"),
        ("0.5,0.4,0.1\n0.5,O.4,0.1", "line 2: a mean.*'O.4'"),
        ("O.5,0.4,0.1\n0.5,0.4,0.1", "line 1: a mean.*'O.5'"),
        ("NA,NA\n0.5,0.4", "line 1: a mean.*finite"),
        ("0.5,0.4\n1e99,0.5", "line 2: Gaussian means must be"),
        ("a,0.5,0.4\nTotal,0.5,0.4", "line 2: 'Total'.*summary"),
        ("a,0.5,0.4\na,0.5,0.3", "line 2: 'a' also labels line 1"),
        ("0.5\n", "line 1: an instance needs 2 means or more"),
        ("a,b\n", "no row of numbers"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_line(csv, content, message):
    with pytest.raises(ValueError, match=message):
        csv(content)


def test_options_settle_what_a_file_leaves_open(csv):
    assert csv("0,5,0,25", decimal=".")[0].means.tolist() == [0, 5, 0, 25]
    assert len(csv("0,1,2\n0.5,0.4,0.1", header=False)) == 2
    assert [len(x.means) for x in csv("0.5,0.4,0.1\n0.9,0.1,", mixed_arms=True)] == [3, 2]
