"""What can go wrong between this client and the server."""

from dataloader import DataLoaderError

from .._client.retry_after import AskedToWait


class TensorBoardError(DataLoaderError):
    """The server could not be reached, refused, or did not answer as TensorBoard does."""


class Unreachable(TensorBoardError, ConnectionError):
    """A failure that may pass. It is an `OSError`, which is what retrying code looks for."""


class Busy(AskedToWait, Unreachable):
    """The server answered 429 or 503, and said how long to wait."""


class Silent(Unreachable):
    """The server kept the client waiting past its timeout."""


class NoSeries(TensorBoardError):
    """The server has no series that were asked for, at least not yet."""


class FormTooLarge(TensorBoardError):
    """The server takes fewer run names in one POST."""
