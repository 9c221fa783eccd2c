"""An output never costs the user an input, a protected file, or the wait for a result."""

import os
import shutil

import pytest
from support import SPECS, run_cli

from mdpspec.support.storage import replacing


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(SPECS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert run_cli("compile", "maze.mdp", "-o", "table.csv").exit_code == 0
    assert run_cli("solve", "maze.mdp", "-o", "policy.csv").exit_code == 0
    (tmp_path / "link.csv").symlink_to("table.csv")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "solve pixel_maze.mdp -o pixel_maze.png",
        "graph pixel_maze.mdp -o ./pixel_maze.png",
        "solve bakery.mdp -o bakery_demand.csv",
        "solve table.csv -o table.csv",
        "compile table.csv -o link.csv",
        "solve maze.mdp --policy policy.csv -o policy.csv",
        "run maze.mdp --agent policy.csv -o policy.csv",
        "run table.csv --agent sarsa --save-policy table.csv",
    ],
)
def test_an_output_does_not_replace_an_input(folder, line):
    output = folder / line.split()[-1]
    before, result = output.read_bytes(), run_cli(*line.split())
    assert result.exit_code == 1 and "its output would replace it" in result.stderr
    assert output.read_bytes() == before
    assert run_cli("solve", "table.csv").exit_code == 0


@pytest.mark.parametrize("command", ["compile", "solve", "run", "graph", "report"])
def test_a_missing_folder_is_found_before_the_spec_is_read(tmp_path, command):
    result = run_cli(command, "unread.mdp", "-o", tmp_path / "missing" / "out.csv")
    assert result.exit_code == 1 and "out.csv: error: its folder does not exist" in result.stderr


def test_two_outputs_do_not_share_a_name(folder):
    result = run_cli("run", "maze.mdp", "--agent", "sarsa", "-o", "a.csv", "--save-policy", "a.csv")
    assert result.exit_code == 1 and "two outputs have this name" in result.stderr


def test_only_an_ordinary_file_is_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    with pytest.raises(OSError, match="not an ordinary file"), replacing(pipe):
        pass
    assert pipe.is_fifo()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_kept(tmp_path):
    (path := tmp_path / "kept.csv").touch(mode=0o444)
    with pytest.raises(PermissionError, match="read-only"), replacing(path):
        pass
