"""How values and keys become bytes, in a store and over HTTP. The module is itself a `Codec`."""

from dataloader.codec.keys import decode_key, encode_key
from dataloader.codec.values import Codec, decode, encode

__all__ = ["Codec", "decode", "decode_key", "encode", "encode_key"]
