"""Models from the objects of other libraries."""

import functools
from collections.abc import Callable
from typing import ParamSpec

from mdpspec.api.imported import ImportedModel
from mdpspec.api.model import Model
from mdpspec.formats import array_import, gymnasium_import, log_import
from mdpspec.formats.stored import StoredModel

P = ParamSpec("P")


def _for_users(convert: Callable[P, StoredModel]) -> Callable[P, Model]:
    @functools.wraps(convert, assigned=("__name__", "__qualname__", "__doc__"))
    def converter(*args: P.args, **kwargs: P.kwargs) -> Model:
        return ImportedModel(convert(*args, **kwargs))

    return converter


from_arrays = _for_users(array_import.from_arrays)
from_gymnasium = _for_users(gymnasium_import.from_gymnasium)
from_log = _for_users(log_import.from_log)
