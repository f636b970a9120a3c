"""Keeps /predict from being opened to a network by accident."""

import os

from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Pipeline, is_loopback, parse_address
from streamboost.stream.http.predictions import TOKEN


def require_token(pipeline: Pipeline) -> None:
    """Whoever can ask can probe the models, and read a key's features from the reasons."""
    if isinstance(pipeline.serve, str) and not pipeline.serve_without_token:
        host, _ = parse_address(pipeline.serve, "serve")
        if not (is_loopback(host) or os.environ.get(TOKEN)):
            raise InputError(
                f"serve = {pipeline.serve!r} would answer anyone who can reach that address. Set "
                f"{TOKEN}, or serve_without_token = true if something else guards the port."
            )
