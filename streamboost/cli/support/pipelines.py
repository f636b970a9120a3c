"""A pipeline file, for the commands that run its decoder or token provider."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamboost.pipeline.settings import Pipeline


def load_pipeline(path: str) -> "Pipeline":
    from streamboost.pipeline.settings import Pipeline

    pipeline = Pipeline.from_file(path)
    hook = pipeline.security.oauth_provider or os.environ.get("STREAMBOOST_OAUTH_PROVIDER")
    if pipeline.events.decoder or hook:  # they may lie beside the file; installed ones come first
        sys.path.append(os.path.dirname(os.path.abspath(path)))
    return pipeline
