"""A numpy array as its dtype, its shape and its bytes. numpy is imported at first use."""

from typing import Any, Final

from dataloader import codec


class _Array:
    def encode(self, value: Any, /) -> bytes:
        import numpy

        # A subclass, such as a masked array, has more to it than this keeps.
        if type(value) is not numpy.ndarray:
            raise TypeError(f"the array codec takes an ndarray, not {type(value).__qualname__}")
        if value.dtype.hasobject:
            raise TypeError(f"an array of {value.dtype} holds pointers, which cannot be stored")
        described = numpy.lib.format.dtype_to_descr(value.dtype)
        return codec.encode([described, value.shape, value.tobytes()])

    def decode(self, data: bytes, /) -> Any:
        import numpy

        try:
            described, shape, content = codec.decode(data)
            dtype = numpy.lib.format.descr_to_dtype(described)
            # This refuses a dtype with objects, and allocates nothing for a shape that lies.
            return numpy.frombuffer(content, dtype).reshape(shape).copy()
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"not an encoded array ({type(error).__name__})") from error


array: Final[codec.Codec] = _Array()
"""The codec for numpy arrays of any dtype that holds no Python object."""
