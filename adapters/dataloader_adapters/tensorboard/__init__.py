"""Load scalar series from a running TensorBoard, many runs to a request."""

from ._board import TensorBoard
from ._columns import read_scalars
from ._errors import TensorBoardError
from ._series import Point, Series

__all__ = ["Point", "Series", "TensorBoard", "TensorBoardError", "read_scalars"]
