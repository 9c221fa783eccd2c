"""Checks specs in a child process, so that a huge model never delays an answer or a later edit.

For each request, a line of JSON, the child answers twice: once the text is checked, and once the
model is built. It is killed if it runs long, and started again when next needed.
"""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mdpspec.support.diagnostics import Source

PAUSE_SECONDS = 0.15  # Keystrokes this close share a check, and answers this close a report.
GRACE_SECONDS = 2  # How long a check may hold up the next one.
BUDGET_SECONDS = 30


class Finding(NamedTuple):
    start: int
    end: int
    severity: str
    text: str


Report = Callable[[list[Finding]], None]


class Checker:
    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Source, Report]] = {}
        self._current: str | None = None  # The document whose answers are still wanted.
        self._task: asyncio.Task[None] | None = None
        self._child: subprocess.Popen[str] | None = None

    def request(self, name: str, source: Source, report: Report) -> None:
        """Check this text soon, in place of any earlier text of the same document."""
        self.forget(name)
        self._waiting[name] = source, report
        if self._task is None or self._task.done():
            self._task = asyncio.get_running_loop().create_task(self._work())

    def forget(self, name: str) -> None:
        self._waiting.pop(name, None)
        if self._current == name:
            self._current = None

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.wait()

    async def _work(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(PAUSE_SECONDS)
                if self._waiting:
                    self._current = next(iter(self._waiting))
                    await self._check(*self._waiting.pop(self._current))
        except asyncio.CancelledError:
            self.stop()  # The server is leaving, and would wait for the thread that reads.
            raise

    async def _check(self, source: Source, report: Report) -> None:
        child, began = self._running_child(), time.monotonic()
        answers: list[list[Finding]] = []
        talk = asyncio.ensure_future(asyncio.to_thread(_talk, child, source, answers))
        reported = None
        while not talk.done():
            await asyncio.wait([talk], timeout=PAUSE_SECONDS)
            if self._current and answers and answers[-1] != reported:
                report(reported := answers[-1])
            hurried = not self._current or (self._waiting and answers)
            if time.monotonic() - began > (GRACE_SECONDS if hurried else BUDGET_SECONDS):
                self.stop()
        if self._current and not answers:
            report([Finding(0, 0, "warning", "the check did not finish; try `mdpspec check`")])

    def _running_child(self) -> subprocess.Popen[str]:
        if self._child is None or self._child.poll() is not None:
            # -P keeps the folder being edited off the import path.
            command = [sys.executable, "-P", "-m", "mdpspec.lsp.findings"]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="ascii")
        return self._child


def _talk(child: subprocess.Popen[str], source: Source, answers: list[list[Finding]]) -> None:
    assert child.stdin and child.stdout
    with suppress(OSError, ValueError):  # The child was killed.
        print(json.dumps(source), file=child.stdin, flush=True)
        for _ in range(2):
            answers.append([Finding(*found) for found in json.loads(child.stdout.readline())])
