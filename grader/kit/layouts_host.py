"""Runs CuTe DSL's layout algebra on the host. Its layouts exist only during a trace."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from grader.kit.layouts import PlainLayout, leaves


class _Done(BaseException):
    """Ends a trace whose result is known, before anything is compiled."""


def traced(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` inside `@cute.jit`. Layouts go in and come out as `PlainLayout`."""
    import cutlass
    from cutlass import cute

    results = []

    def call() -> None:
        try:
            results.append(plain(function(*map(_real, arguments))))
        except Exception as error:  # the trace would reword it, and lose the learner's line
            results.append(_in_plain_text(error))
        raise _Done

    @cute.jit
    def trace(body: cutlass.Constexpr) -> None:
        body()

    with contextlib.suppress(_Done):
        trace(call)
    if isinstance(results[0], Exception):
        raise results[0]
    return results[0]


def _in_plain_text(error: Exception) -> Exception:
    """CuTe DSL's own errors print as a coloured page. Keep the message and the traceback."""
    message = getattr(error, "message", None)
    if not isinstance(message, str):
        return error
    message = message.replace("Operation creation failed: error: unknown: ", "")
    message = re.sub(r"""'!cute\.\w+<"(.*?)">'""", r"\1", message)
    return ValueError(message.strip()).with_traceback(error.__traceback__)


def plain(value: Any) -> Any:
    """Copies any CuTe DSL layouts in `value` out of the trace that is under way."""
    from cutlass import cute

    if isinstance(value, tuple | list):
        return type(value)(map(plain, value))
    if isinstance(value, cute.ComposedLayout) and isinstance(value.inner, cute.Swizzle):
        outer, inner = plain(value.outer), value.inner
        swizzle = inner.num_bits, inner.num_base, inner.num_shift
        return PlainLayout(outer.shape, outer.stride, swizzle, int(value.offset))
    if not isinstance(value, cute.Layout):
        return value
    if not all(isinstance(n, int) for n in leaves((value.shape, value.stride))):
        raise ValueError(
            f"The layout {value} must be made of numbers that are known at compile time. Mark "
            "arguments as Constexpr, and loop with cutlass.range_constexpr."
        )
    return PlainLayout(value.shape, value.stride)


def _real(value: Any) -> Any:
    from cutlass import cute

    if not isinstance(value, PlainLayout):
        return value
    layout = cute.make_layout(value.shape, stride=value.stride)
    if value.swizzle is None:
        return layout
    return cute.make_composed_layout(cute.make_swizzle(*value.swizzle), value.start, layout)
