"""A table is read rightly, or refused with the key that settles it."""

import json

import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax.reading import sheet

TWO = [[0.2, 0.3], [0.1, 0.6]]


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ("control,variant_a / 0.10,0.12", [0.1, 0.12]),
        ("control,variant / 0.10,0.12", [0.1, 0.12]),
        ("name,10%,20%,30% / x,0.2,0.3,0.4", [0.2, 0.3, 0.4]),
        ("2/3,1/3 / 0.5,0.4", [[2 / 3, 1 / 3], [0.5, 0.4]]),
        ("0.5 / 0.4 / 0.1", [0.5, 0.4, 0.1]),
        ("page;rate / home;0,5 / shop;0,4", [0.5, 0.4]),
        ("a,b,c / 0.1,0.2,0.3 / 0.2,0.4,0.6", [[0.1, 0.2, 0.3], [0.2, 0.4, 0.6]]),
        ("id,a,b / 17,0.2,0.3 / 4,0.1,0.6", TWO),
        ("arm,mean,sd / ,(ms),(ms) / A,0.5,0.1 / B,0.4,0.2", [0.5, 0.4]),
        ("Results of 2026, part two /  / 0.2;0.3", [0.2, 0.3]),
        ("arm;successes;trials / A;1;4.000 / B;1;2.000", [1 / 4000, 1 / 2000]),
        ("arm,reward / é,1 / B,0 / e\u0301,0", [0, 0.5]),
        ("0,2 0,3 / 0,1 0,6", TWO),
        ("2024-01-01,2024-01-02 / 0.2,0.3 / 0.1,0.6", TWO),
    ],
)
def test_a_table_with_one_meaning_needs_no_key(read, text, means):
    assert read(text).means.tolist() == means


@pytest.mark.parametrize(
    ("text", "keys", "means"),
    [
        ("name,a,b,Total / x,0.2,0.3,0.5 / y,0.1,0.6,0.7", {"columns": ["a", "b"]}, TWO),
        ("name,a,b,Gesamt / x,0.2,0.3,0.5 / y,0.1,0.6,0.7", {"columns": [2, 3]}, TWO),
        ("year,a,b / 2019,0.2,0.3 / 2023,0.1,0.6", {"columns": ["A", "B"]}, TWO),
        ("Jahr,a,b / 2019,0.2,0.3 / 2023,0.1,0.6", {"labels": True}, TWO),
        ("2019,0.2,0.3 / 2023,0.1,0.6", {"labels": True}, TWO),
        ("a,b,n / 0.2,0.3,400 / 0.1,0.6,500", {"columns": ["a", "b"]}, TWO),
        ("index,bond / 0.2,0.3 / 0.1,0.6", {"labels": False}, TWO),
        ("10,20 / 0.2,0.3 / 0.1,0.6", {"header": True}, TWO),
        ("dose,10%,20% / x,0.2,0.3 / y,0.1,0.6", {"header": True}, TWO),
        ("$5,$10 / 0.2,0.3 / 0.1,0.6", {"header": True}, TWO),
        ("0,5 / 0,4", {"decimal": ","}, [0.5, 0.4]),
        ("variant,avg,std / A,0.5,0.1 / B,0.4,0.2", {"mean": "avg", "sd": "std"}, [0.5, 0.4]),
        (
            "arm,clicks,views / A,12,400 / B,30,500",
            {"successes": "clicks", "trials": "views"},
            [0.03, 0.06],
        ),
        ("page,hits,shown / A,12,400 / B,30,500", {"successes": 2, "trials": 3}, [0.03, 0.06]),
        ("A,B / 1,0 / 0,0 / 1,0 / 1,1", {"rows": "rounds"}, [0.75, 0.25]),
        ("A,B / 1.5,2 / 2.5, / 5,", {"rows": "rounds"}, [3, 2]),
        (
            "user,page,won / u1,A,true / u2,B,FALSE / u3,A,false",
            {"arm": "page", "reward": "won"},
            [0.5, 0],
        ),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_key_that_settles_it(read, text, keys, means):
    with pytest.raises(ValueError, match=r"table.csv, line \d") as refusal:
        read(text)
    assert all(key in str(refusal.value) for key in keys if key != "sd")
    assert read(text, **keys).means.tolist() == means


def test_a_table_gives_its_family_and_says_what_was_read(read, capsys):
    arms = read("arm,mean,sd / A,0.5,0.1 / B,0.4,0.2 / C,0.1,0.3")
    assert (arms.means.tolist(), arms.sigma.values.tolist()) == ([0.5, 0.4, 0.1], [0.1, 0.2, 0.3])
    assert "1 instance of 3 arms (Gaussian); means from column 'mean'" in capsys.readouterr().err
    assert read("arm,mean,sd / A,0.5,0.1 / B,0.4,0.2", mean="mean", sigma=2).sigma == 2
    log = "arm,reward / B,0 / A,1 / A,0 / B,1 / B,1"
    assert (type(read(log)), read(log).means.tolist()) == (gr.Bernoulli, [1 / 2, 2 / 3])
    assert isinstance(read(log, rewards="empirical"), gr.Empirical)
    assert isinstance(read("page,spent / A,1.5 / B,0 / A,3"), gr.Empirical)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_names_survive_each_encoding(read, capsys, encoding):
    for name in ["é", "naïve €", "Größe", "“x” ±", *["π∞Δ√", "日本"] * (encoding != "cp1252")]:
        read(f"arm,mean / {name},0.5 / b,0.4", encoding)
        assert f"  {name}: mean 0.5\n  b: mean 0.4\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("arm,reward / A,1 / B,NaN / A,0", {}, "line 3: a reward.*finite"),
        ("page,spent / A, / B,1 / A,0", {}, "line 2: a reward.*finite"),
        ("page,spent / A,about 1 / B,1 / A,0", {}, "line 2: .*got 'about 1'"),
        ("arm,successes / A,12 / B,30", {}, "'successes' does not look like an arm's mean"),
        ("arm,reward / A,1 / ,0 / B,0", {}, "line 3: this round has no arm"),
        ("arm,reward / A,1 / B,0 / a,0", {}, "line 4: 'a' and 'A'"),
        ("arm,reward / A,1 / B,0 / \uff21,0", {}, "line 4: .* could be one arm or two"),
        ("arm,reward / A,1 / B,0 / B.,0", {}, "line 4: 'B.' and 'B'"),
        ("arm,reward / A\0,1 / B,0" + " / B,1" * 99, {}, "save it as UTF-8"),
        ("arm,reward / A,1 / B,0 / Total,1", {}, "line 4: 'Total'.*summary"),
        ("arm,successes,trials / A,5,4 / B,1,4", {}, "line 2: got 5 successes in 4 trials"),
        ("arm,mean,sd / A,1,0 / B,0,1", {}, "line 2: an sd must be"),
        ("arm,mean,sd / A,1,1 / B,0,1", {"sigma": 2}, "remove sigma"),
        ("a,b / 0.5,0.4", {"columns": ["a", "c"]}, "no columns are named 'c'.*known: 'a', 'b'"),
        ("a,b / 0.5,0.4", {"rows": "instances", "mean": "a"}, "mean"),
        ("a,b / 0.5,0.4", {"colums": ["a"]}, "did you mean 'columns'"),
        ("0.5,0.4 / 0.3,0.2 / 0.3,1.2", {"rewards": "bernoulli"}, "line 3: Bernoulli means"),
    ],
)
def test_a_fault_is_named(read, text, keys, message):
    with pytest.raises(ValueError, match=message):
        read(text, **keys)


def test_a_long_log_is_read_and_one_past_the_limit_is_refused(read, monkeypatch):
    arms, spent = np.random.default_rng(0).integers(0, 3, (2, 50_000))
    text = "arm,reward\n" + "\n".join(map("{},{}".format, arms, spent))
    assert read(text).means == pytest.approx([spent[arms == arm].mean() for arm in range(3)])
    monkeypatch.setattr(sheet, "MAX_CELLS", 99_999)
    with pytest.raises(ValueError, match="past the limit of 99,999"):
        read(text)


def test_one_command_ranks_policies_on_a_click_log(gregret, tmp_path):
    rounds = [f"{i},{'AB'[i % 2]},{int(i % 20 in (0, 1, 3, 5, 7, 9))}" for i in range(200)]
    (log := tmp_path / "clicks.csv").write_text("\n".join(["user,page,click", *rounds]))
    line = f"compare --policy uniform --policy moss --means {log} --horizon 100 --runs 512"
    assert "--read KEY=VALUE" in gregret(line)[2]
    _, out, said = gregret(f"{line} --read arm=page --read reward=click --json")
    first, last = json.loads(out)["ranking"]
    assert "A: mean 0.1 from 100\n  B: mean 0.5 from 100" in said
    assert (first["policy"], last["means"]) == ("moss", [0.1, 0.5])
    assert abs(last["regret"] - 20) < 4 * last["stderr"]
