"""Names for the array types that pass between packages."""

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]

#: Cell numbers: shape (rows, features) in C order, or (features,) for one row.
Cells = NDArray[np.int32]
