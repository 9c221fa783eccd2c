"""The caps of a container and of `ulimit` are respected, and closed streams do no harm."""

import os
import resource
import subprocess
import sys

import pytest
from support import SPECS

import mdpspec
from mdpspec.support import resources

COMMAND = [sys.executable, "-m", "mdpspec"]
V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lays out the cgroup files of a machine with 64 cores."""

    def lay_out(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_cpu_quota", resources._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return lay_out


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/mine", {"other/cpu.max": "100000 100000"}, 64),
        ("2:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": "400000", **V1_PERIOD}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", **V1_PERIOD}, 64),
    ],
)
def test_a_cpu_quota_bounds_the_cores(cgroups, own, files, cores):
    cgroups(own, files)
    assert resources.cores() == cores


@pytest.mark.parametrize(("pool", "steps"), [("threads", 10**9), ("processes", 0)])
def test_an_experiment_takes_as_many_workers_as_the_quota(cgroups, monkeypatch, pool, steps):
    from mdpspec.experiment import executors, jobs

    class First:
        def act(self, state, offered, step):
            return offered[0]

    cgroups("0::/", {"cpu.max": "300000 100000"})
    counts, threads = [], executors.threads
    monkeypatch.setattr(jobs, "PYTHON_STEPS", steps)
    monkeypatch.setattr(executors, pool, lambda work, n: counts.append(n) or threads(work, 1))
    agent = "random" if pool == "threads" else First
    mdpspec.run(mdpspec.loads("action go: end"), agent, episodes=2, runs=9)
    assert counts == [3]


@pytest.mark.parametrize(
    ("own", "name"),
    [
        ("0::/", "memory.max"),
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_of_a_container_counts(cgroups, own, name):
    cgroups(own, {name: "10000"})
    with pytest.raises(mdpspec.SpecError, match="do not fit in memory"):
        mdpspec.solve(mdpspec.load(SPECS / "taxi.mdp"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize("megabytes", [60, 110, 250, 360, 450])
def test_a_cap_on_the_address_space_ends_in_an_answer_or_a_refusal(megabytes):
    ended = subprocess.run(
        [*COMMAND, "solve", SPECS / "field.mdp", "--set", "n=1000"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, [megabytes * 10**6] * 2),
        capture_output=True,
        text=True,
        timeout=300,
    )
    is_refused = ended.returncode == 1 and "fit in memory" in ended.stderr.splitlines()[0]
    assert is_refused or (ended.returncode == 0 and "optimal value" in ended.stdout), ended.stderr


def in_shell(redirection, *arguments):
    line = ["sh", "-c", f'exec "$@" {redirection}', "sh", *COMMAND, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-", ">&-", "1</dev/null 2</dev/null"])
def test_a_command_works_with_closed_streams(tmp_path, closing):
    ended = in_shell(closing, "solve", SPECS / "maze.mdp", "-o", tmp_path / "a.csv")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert len((tmp_path / "a.csv").read_text().splitlines()) > 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a full device")
def test_a_stream_that_cannot_be_written_is_an_ordinary_fault():
    ended = in_shell(">/dev/full", "solve", SPECS / "maze.mdp")
    assert (ended.returncode, ended.stderr) == (1, "mdpspec: error: No space left on device\n")
    assert in_shell("2>/dev/full", "check", "absent.mdp").returncode == 1
