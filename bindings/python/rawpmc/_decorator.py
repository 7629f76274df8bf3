"""A region as a decorator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ._native import call_in, process_region, region


def decorate(name: str, is_process_wide: bool, given: tuple[Any, ...]) -> Callable[..., Any]:
    if len(given) != 1 or not callable(given[0]) or isinstance(given[0], type | staticmethod):
        raise TypeError(
            f"region `{name}` decorates one function\n"
            "  try: putting it right above the `def`, below any `@staticmethod`, `@classmethod` or `@property`"
        )
    function = given[0]
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"region `{name}` would count only the making of a generator\n"
            "  try: a `with` around the loop that consumes it"
        )
    # Each call has an object of its own, so that calls which end in the wrong order can be told apart.
    make = process_region if is_process_wide else region

    def call(*arguments: Any, **keywords: Any) -> Any:
        return call_in(make(name), function, arguments, keywords)

    async def wait(*arguments: Any, **keywords: Any) -> Any:
        coroutine = function(*arguments, **keywords)
        with make(name):
            return await coroutine

    return functools.wraps(function)(wait if inspect.iscoroutinefunction(function) else call)
