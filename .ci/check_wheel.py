"""Install the built wheel as a user would, read-only and away from the checkout, and use it.

python .ci/check_wheel.py          the wheel, on top of this environment's libraries
python .ci/check_wheel.py --fresh  the same with newly installed libraries
python .ci/check_wheel.py --git    the last commit by its git URL, with new libraries
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TAXI_VALUE = 7.93  # The mean return of an optimal driver, undiscounted.
LEXER = "import pygments.lexers as lexers; print(lexers.get_lexer_by_name('mdp').name)"


def run(*command: object, **options: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def install(folder: Path, options: list[str]) -> Path:
    """The folder of packages of a new environment that holds mdpspec."""
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if "--git" in options:
        wanted: object = f"git+{ROOT.as_uri()}"
    else:
        run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        (wanted,) = folder.glob("*.whl")
    run(*pip, "--python", python, "install", *([] if options else ["--no-deps"]), wanted)
    if not options:
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def check_contents(package: Path) -> None:
    specs = [f"specs/{path.name}" for path in (ROOT / "specs").iterdir() if path.is_file()]
    missing = [
        n
        for n in ["py.typed", "lang/syntax/grammar.lark", "lang/prism/grammar.lark", *specs]
        if not (package / n).exists()
    ]
    assert not missing, f"the package lacks {missing}"


def check_use(folder: Path, package: Path) -> None:
    work, command = folder / "work", folder / "venv/bin/mdpspec"
    work.mkdir()
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    here = {"cwd": work, "env": kept | {"MDPSPEC_CACHE": str(folder / "cache")}}
    python = command.with_name("python")
    assert str(package) in run(python, "-c", "import mdpspec; print(mdpspec.__file__)", **here)
    (work / "taxi.mdp").write_text(run(command, "examples", "taxi", **here))
    solved = json.loads(run(command, "solve", "taxi.mdp", "--json", **here))
    assert solved["states"] == 500 and abs(solved["value"] - TAXI_VALUE) < 1e-4, solved
    # Enough steps to run compiled, which must find a cache outside the install folder.
    run(command, "run", "taxi.mdp", "--episodes", 20_000, "--seed", 0, **here)
    assert run(python, "-c", LEXER, **here).strip() == "mdpspec"


def snapshot(package: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in package.rglob("*")}


def make_read_only(package: Path) -> None:
    for path in [package, *package.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        package = install(folder, sys.argv[1:]) / "mdpspec"
        check_contents(package)
        make_read_only(package)
        before = snapshot(package)  # The superuser may write anyway, so look for traces too.
        check_use(folder, package)
        written = [str(path) for path, _ in snapshot(package).items() - before.items()]
        assert not written, f"mdpspec wrote into its install folder: {written}"
    print("the installed package works")


if __name__ == "__main__":
    main()
