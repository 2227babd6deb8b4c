"""Each command's flags and help. They import little, so that --help and completion are quick."""

import importlib
from collections.abc import Callable
from functools import wraps
from typing import Any


def handled_in(module: str) -> Callable[[Callable[[], None]], Callable[..., int]]:
    """Makes a command call the function of its name in `cli.handlers.<module>`, which is imported then."""

    def decorate(declaration: Callable[[], None]) -> Callable[..., int]:
        @wraps(declaration)
        def call(**params: Any) -> int:
            from kubectl_olm.cli.session import run_handler

            handlers = importlib.import_module(f"kubectl_olm.cli.handlers.{module}")
            return run_handler(getattr(handlers, declaration.__name__), params)

        return call

    return decorate
