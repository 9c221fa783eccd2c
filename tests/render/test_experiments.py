import io
import pickle

import gymnasium
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from support import SPECS, run_cli

import mdpspec
from mdpspec.render import playback, theme


def levels(axes):
    return [line.get_ydata()[0] for line in axes.lines if line.get_label() == " optimum"]


def agent_at(frame):
    return np.argwhere((np.asarray(frame) == theme.channels(theme.ORANGE)).all(axis=2)).mean(axis=0)


def test_a_curve_has_its_band_and_the_optimum(load):
    result = mdpspec.run(load("maze"), "random", episodes=6, runs=3, seed=0)
    axes = Figure().subplots()
    assert result.plot("return", axes) is axes
    _, mean, error = result.curves["return"]
    assert axes.lines[0].get_ydata() == pytest.approx(mean)
    band = axes.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 1, 1]) == pytest.approx(2 * 4.302653 * error[0])
    assert levels(axes) == [pytest.approx(0.745308, abs=1e-6)]
    with pytest.raises(mdpspec.SpecError, match="did you mean `regret`"):
        result.plot("regrett")


def test_the_optimum_is_drawn_only_in_its_own_units(load):
    result = mdpspec.run(load("frozen_lake"), "q-learning", episodes=20, seed=0)
    assert levels(result.plot("return", Figure().subplots())) == []
    assert levels(result.plot("policy_value", Figure().subplots())) == [pytest.approx(0.542026)]
    result = mdpspec.run(load("coins"), "epsilon-greedy", episodes=1, seed=0)
    assert levels(result.plot("reward", Figure().subplots())) == [pytest.approx(0.7)]


def test_a_sweep_is_drawn_against_its_setting(load):
    sweep = {"move_prob": [1, 0.8]}
    experiment = mdpspec.compare(load("maze"), ["optimal"], sweep=sweep, seed=0, runs=2)
    played, best = experiment.plot("sweep", Figure().subplots()).lines
    assert played.get_xydata()[1] == pytest.approx([1, 1 - 4 * 0.04])
    assert best.get_ydata() == pytest.approx([0.745308, 0.84], abs=1e-6)


def test_run_writes_curves_and_an_episode(tmp_path):
    arguments = "--agent", "optimal", "--set", "move_prob=1", "--seed", 0
    outputs = "-o", tmp_path / "a.svg", "-o", tmp_path / "a.gif"
    assert run_cli("run", SPECS / "maze.mdp", *arguments, *outputs).exit_code == 0
    assert "total regret" in (tmp_path / "a.svg").read_text("utf-8")
    with Image.open(tmp_path / "a.gif") as film:
        first = agent_at(film.convert("RGB"))
        film.seek(film.n_frames - 1)
        moved = agent_at(film.convert("RGB")) - first
        assert film.n_frames == 6 and moved[1] / moved[0] == pytest.approx(3 / -2, abs=0.02)


def test_watching_is_plain_when_piped():
    done = run_cli("run", SPECS / "taxi.mdp", "--agent", "optimal", "--seed", 0, "--watch")
    assert "\x1b" not in done.output
    assert "dropoff, reward 20" in done.stdout and done.stdout.rstrip().endswith("ended")


@pytest.mark.parametrize("colour", [True, False])
def test_watching_redraws_a_terminal(colour, load, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdout", terminal := Terminal())
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False) if colour else monkeypatch.setenv("NO_COLOR", "1")
    playback.watch(load("maze"), mdpspec.play(load("maze"), seed=0, steps=3), "random")
    shown = terminal.getvalue()
    assert "step 3" in shown and "\x1b[1A" in shown and ("\x1b[30;43m" in shown) == colour


@pytest.mark.parametrize("name", ["taxi", "inventory", "sysadmin", "field"])
def test_frames_work_with_wrappers_and_tell_states_apart(name, load):
    env = load(name).env(observation="dict", unoffered="first", render_mode="rgb_array")
    env = gymnasium.wrappers.RenderCollection(env, reset_clean=False)
    env.action_space.seed(0)
    states = [str(env.reset(seed=0)[0])]
    for _ in range(20):
        observation, _, terminated, *_ = env.step(env.action_space.sample())
        states += [str(observation), *([str(env.reset()[0])] if terminated else [])]
    frames = np.stack(env.render())
    assert frames.dtype == np.uint8 and frames.shape[1] % 16 == frames.shape[2] % 16 == 0
    pictures = [frame.tobytes() for frame in frames]
    assert len({*zip(states, pictures, strict=True)}) == len({*states}) == len({*pictures}) > 1
    assert (pickle.loads(pickle.dumps(env.unwrapped)).render() == frames[-1]).all()


def test_an_animation_keeps_the_colours_of_the_frames(load, tmp_path):
    maze = load("maze")
    mdpspec.save_gif(maze, mdpspec.play(maze, "random", seed=0, steps=3), tmp_path / "a.gif")
    env = maze.env(render_mode="rgb_array")
    env.reset(seed=0)
    with Image.open(tmp_path / "a.gif") as animation:
        first = np.asarray(animation.convert("RGB"))[:300].astype(int)
    gaps = np.abs(first - env.render()[:300]).max(axis=2)
    assert (gaps == 0).mean() > 0.98 and gaps.max() < 40
