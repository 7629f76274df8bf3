"""A region as a decorator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ._native import Region


def decorate(region: Region, name: str, given: tuple[Any, ...]) -> Callable[..., Any]:
    if len(given) != 1 or not callable(given[0]):
        raise TypeError(f"region `{name}` decorates one function")
    function = given[0]
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"region `{name}` would count only the making of a generator\n"
            "  try: a `with` around the loop that consumes it"
        )

    def call(*arguments: Any, **keywords: Any) -> Any:
        with region:
            return function(*arguments, **keywords)

    async def wait(*arguments: Any, **keywords: Any) -> Any:
        with region:
            return await function(*arguments, **keywords)

    return functools.wraps(function)(wait if inspect.iscoroutinefunction(function) else call)
