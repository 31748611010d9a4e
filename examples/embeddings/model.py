"""A sentence embedding model, run by ONNX Runtime. It knows nothing of loaders."""

from collections.abc import Sequence

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

NAME = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
# Far more than those tokens cover in prose. It bounds the time that tokenizing can take.
MAX_CHARACTERS = 10_000

Tokens = tuple[int, ...]


def download() -> tuple[str, str]:
    """The paths of the tokenizer and the weights. The first call fetches 90 MB."""
    # Not the quantized weights, with which a vector depends on the other texts in its batch.
    return hf_hub_download(NAME, "tokenizer.json"), hf_hub_download(NAME, "onnx/model.onnx")


class Model:
    def __init__(self, threads: int = 0) -> None:
        """With 0 threads, a call uses every core."""
        tokenizer_path, weights_path = download()
        tokenizer = Tokenizer.from_file(tokenizer_path)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(weights_path, options)

    def tokenize(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text[:MAX_CHARACTERS]).ids)

    def embed(self, texts: Sequence[Tokens]) -> list[bytes]:
        """One call of the model. Each vector is 384 floats, and has length 1."""
        ids = np.zeros((len(texts), max(map(len, texts))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(texts):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        (states,) = self._session.run(None, inputs)
        sums = (states * mask[:, :, None]).sum(axis=1)
        vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return [vector.tobytes() for vector in vectors.astype("<f4")]


def floats_of(vector: bytes) -> list[float]:
    return list(np.frombuffer(vector, dtype="<f4").tolist())
