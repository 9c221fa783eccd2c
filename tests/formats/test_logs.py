import csv

import numpy as np
import pytest

import mdpspec

STEPS = [
    ("dry", "wait", 1, "dry"),
    ("dry", "wait", 1.125, "dry"),
    ("dry", "wait", 0, "wet"),
    ("wet", "wait", -1, "dry"),
    ("dry", "wait", 1, "dry"),
    ("dry", "water", -2, "wet"),
]
HEADER = "state", "action", "reward", "next_state"


def check(model):
    assert model.counts.tolist() == [[4, 1], [1, 0]]
    assert [each[:3] for each in model.outcomes(0, "wait")] == [(0.75, 0, 3.125 / 3), (0.25, 1, 0)]


def test_steps_columns_and_files_are_counted_alike(tmp_path):
    check(mdpspec.from_log(STEPS, discount=0.9))
    check(mdpspec.from_log(dict(zip(HEADER, map(np.array, zip(*STEPS, strict=True)), strict=True))))
    with open(tmp_path / "log.csv", "w", newline="") as file:
        csv.writer(file).writerows([HEADER, *STEPS])
    check(model := mdpspec.load(tmp_path / "log.csv", discount=0.9))
    assert "counted from 6 observed steps" in str(model.warnings()[0])
    model.save(tmp_path / "counted.npz")
    check(mdpspec.load(tmp_path / "counted.npz"))
    model.save(tmp_path / "counted.csv")
    with open(tmp_path / "counted.csv") as file:
        assert [row["count"] for row in csv.DictReader(file)] == ["3", "1", "1", "1"]


def test_a_column_of_counts(tmp_path):
    (tmp_path / "a.csv").write_text(
        "state,action,next_state,reward,count,done\na,go,a,1,9,0\na,go,b,1,1,1"
    )
    assert mdpspec.solve(mdpspec.load(tmp_path / "a.csv")).value == pytest.approx(10)
    (tmp_path / "a.csv").write_text("state,action,next_state,reward,count\na,go,a,1,0.5")
    with pytest.raises(mdpspec.SpecError, match="whole number"):
        mdpspec.load(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("log", "words"),
    [([], "steps of"), ([(0, 0, 1)], "steps of"), ([(0, 0, 1, 7)], "no rows for the state `7`")],
)
def test_logs_that_say_too_little(log, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        mdpspec.from_log(log)
