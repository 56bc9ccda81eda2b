"""Looking up a name: in the enclosing blocks, then in the file, then among the built-ins."""

from __future__ import annotations

from itertools import chain

from kgen import ir
from kgen.check.context import Context
from kgen.check.mistakes import Mistake, Reported, suggest
from kgen.check.values import Ahead, Binding, Broken, Builtin, Definition, Fixed, Value, Variable, View, Waiting
from kgen.ir.types import CLASSES, ELEMENTS
from kgen.syntax import tree

REDUCTIONS = ("sum", "prod", "min", "max", "any", "all", "argmin", "argmax")
ALLOCATORS = ("zeros", "full", "shared", "private")
_FUNCTIONS = (*REDUCTIONS, *ALLOCATORS, *ir.MATH_ARITY, "offsets", "argsort", "abs", "cdiv", "pow", "len")
BUILTINS: dict[str, Value] = {
    **ELEMENTS,
    **{name: Builtin(name) for name in (*_FUNCTIONS, "wide", "highest", "lowest")},
}

_ELSEWHERE = {
    **dict.fromkeys(CLASSES, "name an element type, such as `i64` or `f32`, or declare a type parameter: `[T: float]`"),
    **{f"{long}{bits}": f"write `{long[0]}{bits}`" for long in ("int", "uint", "float") for bits in (8, 16, 32, 64)},
    "double": "write `f64`",
    "half": "write `f16`",
    "bfloat16": "write `bf16`",
    "range": "a range is written `start..stop`",
    "where": "write `a if c else b`",
    "ones": "write `full(T, 1, N)`",
    "empty": "write `zeros(T, N)`",
    "cumsum": "write `offsets(x[i] for i in 0..N)`",
    "mean": "write `sum(x[i] for i in 0..N) / N`",
    "zeros_like": "write `zeros(x.dtype, N)`",
    "sigmoid": "write `1 / (1 + exp(-x))`",
    "divmod": "write `a // b, a % b`",
    "pi": "write `const pi = acos(-1)`, outside the op",
    "print": "a kernel can't print: store the value in a result",
    "isinstance": "write `x.dtype is float`",
    **dict.fromkeys(("clamp", "clip"), "write `min(max(x, low), high)`"),
    **dict.fromkeys(("sort", "sorted"), "write `order = argsort(x[i] for i in 0..N)`, and read `x[order[i]]`"),
    **dict.fromkeys(("math", "np", "numpy", "torch"), "functions need no prefix: write `exp(x)`"),
    **dict.fromkeys(("atomic_add", "atomicAdd"), "write `out[j] += v`, which is safe in a parallel loop"),
    **dict.fromkeys(("syncthreads", "__syncthreads", "barrier"), "end the `threads` loop, and start another"),
    **dict.fromkeys(("threadIdx", "blockIdx"), "use the variables of `blocks g in 0..G:` and `threads t in 0..B:`"),
}


def visible(ctx: Context, name: str) -> Binding | None:
    return ctx.local(name) or ctx.frame.file_names.get(name)


def look_up(ctx: Context, name: tree.Name) -> Value:
    match visible(ctx, name.text):
        case Variable() as local:
            local.used = True
            if loop := ctx.parallel_since(local.level):
                loop.reads.setdefault(local.variable, name.span)
            return local.variable
        case Fixed(value):
            if isinstance(value, View):
                ctx.mentioned.add(value.array.name)
            return value
        case Waiting() as waiting:
            raise too_early(ctx, name, waiting)
        case Ahead():
            hint = "a signature uses sizes, constants and earlier arguments; do the rest in the body"
            if _is_size_of_result(ctx, name.text):
                hint = f"no argument determines this size: make it a parameter, `{name.text}: size`"
            raise Mistake(name.span, f"`{name.text}` can't be used here", hint)
        case Broken():
            raise Reported
    if name.text in BUILTINS and name.text not in ctx.frame.expired:
        return BUILTINS[name.text]
    raise unknown(ctx, name)


def _is_size_of_result(ctx: Context, name: str) -> bool:
    """Of a name that has no meaning yet in a signature."""
    op = ctx.frame.node
    return isinstance(op, tree.Op) and all(p.name.text != name for p in (*op.generics, *op.parameters, *op.results))


def look_up_callable(ctx: Context, name: tree.Name) -> Value:
    """A number or an array can't be called, so one named `sum` hides no function or type."""
    for binding in (ctx.local(name.text), ctx.frame.file_names.get(name.text)):
        if isinstance(binding, Fixed) and isinstance(binding.value, Definition | Builtin | ir.Type):
            return binding.value
    if name.text in BUILTINS and not isinstance(ctx.frame.file_names.get(name.text), Broken):
        return BUILTINS[name.text]
    return look_up(ctx, name)


def too_early(ctx: Context, name: tree.Name, waiting: Waiting) -> Exception:
    scope = ctx.frame.scopes[0]
    scope[name.text] = Broken()
    missing = [size for size in waiting.sizes if size == name.text or isinstance(scope[size], Waiting)]
    if not missing:
        return Reported()
    subject = "it" if missing[0] == name.text else f"its size `{missing[0]}`"
    sizes = [other for other, binding in scope.items() if isinstance(binding, Fixed) and binding.role == "a size"]
    hint = f"no argument determines `{missing[0]}`, so assign it first: `{missing[0]} = ...`"
    return Mistake(name.span, f"`{name.text}` is used before {subject} is assigned", suggest(missing[0], sizes, hint))


def unknown(ctx: Context, name: tree.Name) -> Mistake:
    if name.text in ctx.frame.expired:
        binding, owner = ctx.frame.expired[name.text]
        hint = "give it a value before that statement, or in every arm of an `if` that has an `else`"
        if isinstance(binding, Fixed):
            is_array = isinstance(binding.value, View)
            hint = (
                "make it with `zeros` before that statement, and fill it inside"
                if is_array
                else "copy it to a variable declared before"
            )
        return Mistake(name.span, f"`{name.text}` exists only inside the statement on line {owner.line}", hint)
    known = chain(*reversed(ctx.frame.scopes), BUILTINS, ctx.frame.file_names)
    in_helper = isinstance(ctx.frame.node, tree.Helper)
    otherwise = "a def sees only its parameters and its file's names: pass it in" if in_helper else "define it first"
    if not ctx.in_body and isinstance(ctx.frame.node, tree.Op):
        otherwise = (
            f"declare a type after the op's name, as in `[{name.text}: number]`, and a size as `{name.text}: size`"
        )
    hint = _ELSEWHERE.get(name.text) or suggest(name.text, known, otherwise)
    return Mistake(name.span, f"unknown name `{name.text}`", hint)
