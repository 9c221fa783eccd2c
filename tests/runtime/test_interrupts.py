"""Ctrl-C is heard while a kernel compiles, and a kill leaves nothing running."""

import signal
import subprocess
import sys
import threading

import pytest
from numba.core import event
from support import SPECS

from mdpspec.support import jit


def double(number):
    return 2 * number


class Interrupter(event.Listener):
    """Presses Ctrl-C as a compile begins, and holds the compile until it has been heard."""

    def __init__(self):
        self.heard, self.was_heard_in_time = threading.Event(), None

    def on_start(self, _event):
        if self.was_heard_in_time is None:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            self.was_heard_in_time = self.heard.wait(5)

    def on_end(self, _event):
        pass


def test_an_interrupt_reaches_the_caller_and_not_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("MDPSPEC_CACHE", str(tmp_path))
    kept = signal.signal(signal.SIGINT, signal.default_int_handler)
    kernel, interrupter = jit.compiled(double), Interrupter()
    with event.install_listener("numba:compile", interrupter):
        with pytest.raises(KeyboardInterrupt):
            kernel(1)
        interrupter.heard.set()
        assert kernel(21) == 42
    signal.signal(signal.SIGINT, kept)
    assert interrupter.was_heard_in_time


SLEEPER = """
import time

class Sleeper:
    def act(self, state, offered, step):
        print("playing", flush=True)
        time.sleep(30)
"""


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_workers_end_when_the_command_is_killed(tmp_path, how, code):
    (tmp_path / "own.py").write_text(SLEEPER)
    options = ["--agent", "own.py:Sleeper", "--runs", "2", "--workers", "2", "--episodes", "1e6"]
    line = [sys.executable, "-m", "mdpspec", "run", SPECS / "maze.mdp", *options]
    command = subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert command.stdout.readline().startswith(b"playing")
    command.send_signal(how)
    command.communicate(timeout=20)  # The pipes stay open for as long as any worker lives.
    assert command.returncode == code
