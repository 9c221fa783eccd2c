"""Names for the array types that appear in annotations."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Bools: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.signedinteger[Any]]]
Reals: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
