"""The lines above an op, such as `@proved` and `@threads(128)`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.check import expressions
from kgen.check.context import Context
from kgen.check.mistakes import Mistake, suggest
from kgen.check.values import Literal
from kgen.syntax import tree

_WARP, _MOST_THREADS = 32, 1024


@dataclass
class Options:
    must_prove: bool = False
    block_size: int | None = None


def read(ctx: Context, node: tree.Op) -> Options:
    options = Options()
    for decorator in node.decorators:
        ctx.attempt(partial(_apply, ctx, decorator, options))
    return options


def _apply(ctx: Context, decorator: tree.Decorator, options: Options) -> None:
    match name := decorator.name.text:
        case "proved":
            if decorator.arguments:
                raise Mistake(decorator.span, "`@proved` takes no arguments", "write `@proved`")
            options.must_prove = True
        case "threads":
            if options.block_size:
                raise Mistake(decorator.span, "this op already has a `@threads`", "keep one")
            options.block_size = _block_size(ctx, decorator)
        case _:
            hint = suggest(name, ["proved", "threads"], "there are `@proved` and `@threads(n)`")
            raise Mistake(decorator.span, f"unknown decorator `@{name}`", hint)


def _block_size(ctx: Context, decorator: tree.Decorator) -> int:
    hint = f"write a constant multiple of {_WARP}, up to {_MOST_THREADS}, as in `@threads(128)`"
    if len(decorator.arguments) != 1:
        raise Mistake(decorator.span, "`@threads` takes the number of threads in a block", hint)
    (size,) = expressions.numbers(ctx, decorator.arguments, decorator.span)
    value = size.value if isinstance(size, ir.Const | Literal) else None
    if type(value) is not int or value % _WARP or not 0 < value <= _MOST_THREADS:
        raise Mistake(decorator.arguments[0].span, "a block can't have this many threads", hint)
    return value
