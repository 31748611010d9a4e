"""Serve sentence embeddings from a model behind a loader.

pip install . fastapi uvicorn huggingface-hub numpy onnxruntime 'tokenizers>=1'
python -m examples.embeddings
"""

import argparse

import uvicorn

from .app import create_app
from .model import Model


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m examples.embeddings", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    parser.add_argument(
        "--store", metavar="URL", default="sqlite:///embeddings.db", help="default: %(default)s"
    )
    arguments = parser.parse_args()
    model = Model()
    try:
        app = create_app(model, arguments.store)
    except (ValueError, ImportError) as error:
        parser.error(str(error))
    uvicorn.run(app, host="127.0.0.1", port=arguments.port, ws="none", access_log=False)


if __name__ == "__main__":
    main()
