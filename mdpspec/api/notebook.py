"""The `%%mdp` cell magic. `%load_ext mdpspec` adds it to IPython and Jupyter."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mdpspec.api.arguments import split_assignments
from mdpspec.api.compiler import compile_spec
from mdpspec.api.model import Model
from mdpspec.data.text import decode
from mdpspec.lang.check.declarations import Constant
from mdpspec.lang.check.files import SpecFile
from mdpspec.support.diagnostics import SpecError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_BEFORE_SETTING = re.compile(r"(?:^|\s)(?=\w+\s*=(?!=))")


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from IPython.core.error import UsageError

    def mdp(line: str, cell: str) -> Model:
        """Compile the cell as a spec: `%%mdp [NAME] [parameter=value ...]`.

        The model is stored as NAME, by default `model`. `file()` reads from the current folder.
        """
        name, *settings = map(str.strip, _BEFORE_SETTING.split(line))
        name = name or "model"
        if not name.isidentifier():
            raise UsageError("write %%mdp NAME parameter=value ...")
        try:
            params = {key: Constant(text) for key, text in split_assignments(settings).items()}
            model = shell.user_ns[name] = _compiled(name, cell, params)
        except SpecError as problem:
            raise UsageError(f"\n{problem}") from None  # IPython shows this without a traceback.
        return model

    shell.register_magic_function(mdp, "cell", "mdp")


def _compiled(name: str, cell: str, params: dict[str, Constant]) -> Model:
    # The magic's own line comes first, so that line numbers are the cell's.
    file = SpecFile(decode("<cell>", f"\n{cell}".encode(errors="replace")), Path.cwd())
    return compile_spec(name, file, params)
