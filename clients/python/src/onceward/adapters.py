"""Show a refusal to the model, as `OnceError.advice`.

These frameworks hide an exception's text from the model, or let it end the run. The model then cannot tell "it did
not run" from "it may have run", and may try the action in another way.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

from ._errors import OnceError

__all__ = ["agents_errors", "langgraph_errors", "mcp_errors"]

P = ParamSpec("P")
R = TypeVar("R")


def langgraph_errors(error: Exception) -> str:
    """Give this to `ToolNode` as `handle_tool_errors`. It treats other errors as LangGraph does by default."""
    from langgraph.prebuilt.tool_node import ToolInvocationError

    if isinstance(error, OnceError):
        return error.advice
    if isinstance(error, ToolInvocationError):
        return str(error)
    raise error


def agents_errors(context: object, error: Exception) -> str:
    """Give this to the OpenAI Agents SDK's `function_tool` as `failure_error_function`."""
    return error.advice if isinstance(error, OnceError) else "The tool failed."


def mcp_errors(function: Callable[P, R]) -> Callable[P, R]:
    """Put this between the MCP SDK's `@server.tool()` and `@store.once(…)`."""
    from mcp.server.mcpserver.exceptions import ToolError

    @contextlib.contextmanager
    def translated() -> Iterator[None]:
        try:
            yield
        except OnceError as error:
            raise ToolError(error.advice) from error

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with translated():
            return function(*args, **kwargs)

    async def call_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        with translated():
            return await cast(Any, function(*args, **kwargs))

    return cast(
        Callable[P, R], functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    )
