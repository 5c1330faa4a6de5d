"""A row is never dropped, added or garbled in silence."""

import numpy as np
import pandas as pd
import pytest

import gregret_jax as gr

ROUNDS = [[0, 1], [0, 1], [0, 1], [1, 0]]


def test_rows_that_equal_the_header_are_kept(read):
    assert gr.read_table(pd.DataFrame(ROUNDS), rows="rounds").means.tolist() == [0.25, 0.75]
    text = "0,1 / 0,1 / 0,1 / 0,1 / 1,0"
    assert read(text, rows="rounds", header=True).means.tolist() == [0.25, 0.75]
    words = "A,won / A,won / A,lost / B,won / B,lost / B,lost / B,lost"
    assert read(words, arm=1, reward=2, success="won", header=True).means.tolist() == [0.5, 0.25]


def test_the_header_of_a_second_file_is_left_out(read):
    assert read("arm,reward / A,1 / B,0 / arm,reward / A,0 / B,0").means.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    "rows",
    [
        [["A", 1], [None, None], ["B", 0], ["A", 0]],
        [["-", "(clicks)"], ["A", 1], ["B", 0], ["A", 0]],
        [["A", 1], ["arm", "reward"], ["B", 0], ["A", 0]],
    ],
)
def test_a_faulty_row_of_a_frame_is_refused_and_not_dropped(rows):
    with pytest.raises(ValueError, match=r"the DataFrame, line [23]"):
        gr.read_table(pd.DataFrame(rows, columns=["arm", "reward"]))


def test_a_frame_with_two_levels_of_names_is_read_by_the_last():
    log = pd.DataFrame({"arm": [*"AABB"], "won": [1, 0, 1, 1]})
    bandit = gr.read_table(log.groupby("arm").agg({"won": ["mean"]}))
    assert (bandit.names, bandit.means.tolist()) == (("A", "B"), [0.5, 1])


@pytest.mark.parametrize(
    ("text", "means"),
    [
        (
            "arm,successes,trials / A,1,10 / B,3,10 / Total: Ads,4,20 / Total: Account,4,20",
            [0.1, 0.3],
        ),
        (
            "arm,successes,trials / A,1,10 / B,3,10 / Total: Ads,4,20 / Total: Account,9,50",
            [0.1, 0.3],
        ),
        ("arm,successes,trials / A,1,10 / B,3,10 / Anzeigen,4,20 / Konto,4,20", [0.1, 0.3]),
        ("arm,mean / A,1 / B,2 / C,4 / Anzeigen,7 / Konto,7", [1, 2, 4]),
    ],
)
def test_several_totals_are_no_arms(read, text, means):
    with pytest.raises(ValueError, match="set totals = true"):
        read(text)
    assert read(text, totals=True).means.tolist() == means


@pytest.mark.parametrize(
    ("text", "arms"),
    [
        ("arm,mean / # 1,0.5 / # 2,0.4", {"# 1": 0.5, "# 2": 0.4}),
        ("arm;mean / A;0,1 / B;0,2 / # 1;0,5", {"A": 0.1, "B": 0.2, "# 1": 0.5}),
        ("# 1,0.5 / A,0.1 / B,0.2", {"# 1": 0.5, "A": 0.1, "B": 0.2}),
        ("# 1,# 2 / 0.5,0.4", {"# 1": 0.5, "# 2": 0.4}),
        ("arm,reward / A,no / # 1,yes / B,yes / A,no", {"# 1": 1, "A": 0, "B": 1}),
    ],
)
def test_an_arm_that_looks_like_a_comment_is_asked_about(read, text, arms):
    with pytest.raises(ValueError, match=r"line \d: '# 1' .*comments = false"):
        read(text)
    bandit = read(text, comments=False)
    assert dict(zip(bandit.names, bandit.means.tolist(), strict=True)) == arms


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("# seed,42 / arm,mean / A,0.5 / # the new one, from May / B,0.4 / # end", {}),
        ("# Results of 2026, part two / 0.5,0.4 / # 0.3,0.2", {}),
        ("# two arms / 0.5,0.4", {}),
        ("# two arms / 0.5 0.4", {"header": False}),
        ("arm,mean / A,0.5 / # C,0.3 / B,0.4", {"comments": True}),
    ],
)
def test_comments_are_left_out(read, text, keys):
    bandit = read(text, **keys)
    assert bandit.means.tolist() == [0.5, 0.4]
    assert bandit.names in (None, ("A", "B"))


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("header", ["arm,reward", "arm reward", "seed 0\narm, reward"])
@pytest.mark.parametrize("form", ["%.18e", "%g"])
def test_a_log_that_numpy_wrote_is_a_log(tmp_path, delimiter, header, form):
    arms, rewards = np.arange(50) % 2, np.append(1, np.random.default_rng(0).random(49).round(3))
    log = np.column_stack([arms, rewards])
    np.savetxt(path := tmp_path / "log.csv", log, form, delimiter, header=header)
    assert gr.read_table(path).means == pytest.approx([rewards[::2].mean(), rewards[1::2].mean()])


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "Контроль"), ("cp1250", "Łódź"), ("gbk", "对照组")]
)
def test_another_encoding_is_named(read, capsys, encoding, name):
    text = f"arm,mean / {name},0.5 / b,0.4"
    read(text, encoding)
    assert "read as cp1252; if the names look wrong, set encoding" in capsys.readouterr().err
    read(text)
    assert "encoding" not in capsys.readouterr().err.partition("\n")[2]


@pytest.mark.parametrize("encoding", ["cp1251", "gbk"])
def test_the_key_gives_the_names(tmp_path, encoding):
    (path := tmp_path / "arms.csv").write_text(
        "arm,mean\n{},0.5\nb,0.4\n".format("Контроль"), encoding
    )
    assert gr.read_table(path, encoding=encoding).names == ("Контроль", "b")
    with pytest.raises(ValueError, match=r"is not utf-8 at byte \d+"):
        gr.read_table(path, encoding="utf-8")
    with pytest.raises(ValueError, match=r"encoding.*'russian'"):
        gr.read_table(path, encoding="russian")


def test_the_summaries_that_pandas_makes_are_not_read_as_arms_or_rounds():
    log = pd.DataFrame({"arm": list("AAABBB"), "reward": [0, 1, 1, 0, 0, 1]})
    margins = log.pivot_table(index="arm", margins=True)
    with pytest.raises(ValueError, match="totals"):
        gr.read_table(margins, mean="reward")
    assert gr.read_table(margins, mean="reward", totals=True).names == ("A", "B")
    with pytest.raises(ValueError, match="'proportion'"):
        gr.read_table(log.value_counts(normalize=True).reset_index())


def test_plain_ascii_is_not_said_to_be_in_another_encoding(read, capsys):
    read("arm,mean / A,0.5 / B,0.3 / ")
    assert "encoding" not in "".join(capsys.readouterr())
