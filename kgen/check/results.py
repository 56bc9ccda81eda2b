"""An op's results while its body is checked: each is allocated as soon as its sizes are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.check import arrays, names, sizes, variables
from kgen.check.context import Context, Frame
from kgen.check.conversions import to_i64
from kgen.check.mistakes import Mistake, Reported, counted, suggest
from kgen.check.values import Broken, Fixed, Number, View, Waiting
from kgen.diagnostics import Span
from kgen.ir.types import kinds, same
from kgen.ir.walk import variables_in
from kgen.syntax import tree


@dataclass
class Results:
    frame: Frame
    declared: Mapping[str, ir.ArrayParameter]
    late_sizes: Mapping[str, ir.Var]
    """The variable for each size that the body assigns."""
    allocate: Callable[[ir.ArrayParameter], View]

    def start(self, ctx: Context) -> None:
        scope = self.frame.scopes[0]
        scope.update({name: Waiting((name,)) for name in self.late_sizes})
        scope.update({name: Waiting(self._late_sizes_of(name)) for name in self.declared})
        self._allocate_ready(ctx)

    def _late_sizes_of(self, name: str) -> tuple[str, ...]:
        mentioned = variables_in(self.declared[name].array.shape)
        return tuple(size for size in self.late_sizes if ir.Var(size) in mentioned)

    def _allocate_ready(self, ctx: Context) -> None:
        scope = self.frame.scopes[0]
        for name, result in self.declared.items():
            binding = scope[name]
            if isinstance(binding, Waiting) and all(isinstance(scope[size], Fixed) for size in binding.sizes):
                view = ctx.attempt(partial(self.allocate, result))
                scope[name] = Fixed(view, "a result") if view else Broken()

    def finish(self, ctx: Context, written: Mapping[str, tree.Name]) -> None:
        """Reports the sizes that the body never assigned, unless a use of their results was reported already."""
        scope = self.frame.scopes[0]
        reported = {
            size for name in self.declared if isinstance(scope[name], Broken) for size in self._late_sizes_of(name)
        }
        for size, name in written.items():
            if isinstance(scope[size], Waiting) and size not in reported:
                known = (
                    other for other, binding in scope.items() if isinstance(binding, Fixed) and binding.role == "a size"
                )
                hint = suggest(
                    size, known, f"assign it in the body, as in `{size} = ...`, or make it a parameter: `{size}: size`"
                )
                ctx.report(
                    Mistake(
                        name.span, f"no argument determines the size `{size}`, and the body doesn't assign it", hint
                    )
                )

    def is_array(self, name: str) -> bool:
        return name in self.declared and bool(self.declared[name].groups)

    @property
    def _at_top(self) -> bool:
        return len(self.frame.scopes) == 1

    def assign_size(self, ctx: Context, name: tree.Name, value: Number, span: Span) -> None:
        if not self._at_top:
            hint = f"assign it once, outside every loop and `if`: `{name.text} = a if c else b`"
            raise Mistake(name.span, f"`{name.text}` is a result's size, so it can't be assigned conditionally", hint)
        self._set_size(ctx, name.text, to_i64(ctx, value, span, "a size"), span)

    def _set_size(self, ctx: Context, name: str, value: ir.Expr, span: Span) -> None:
        variable = variables.declare(ctx, self.late_sizes[name], value, span)
        sizes.extent(ctx, variable, span, name)
        low, high = sizes.value_range(ctx, variable)
        ctx.ranges[variable] = (max(low, 0), max(high, 0))
        self.frame.scopes[0][name] = Fixed(variable, "a size")
        self._allocate_ready(ctx)

    def _receive(self, ctx: Context, name: str, shape: Sequence[ir.Expr], span: Span) -> View | None:
        """The result `name`, made to have `shape`, which also gives it the sizes that it waits for."""
        scope = self.frame.scopes[0]
        for axis, extent in zip(self.declared[name].array.shape, shape, strict=True):
            if self._at_top and isinstance(axis, ir.Var) and isinstance(scope.get(axis.name), Waiting):
                self._set_size(ctx, axis.name, extent, span)
        binding = scope[name]
        if not isinstance(binding, Fixed) or not isinstance(view := binding.value, View):
            return None
        for position, (own, extent) in enumerate(zip(view.shape, shape, strict=True)):
            message = f"axis {position} of {name} must be as long as what it is assigned"
            sizes.require_equal(ctx, own, extent, span, name, message)
        return view

    def lend(self, ctx: Context, name: str, element: ir.Type, shape: Sequence[ir.Expr], span: Span) -> View | None:
        """The result `name`, for a called op to use as its own, if it still holds zeros and has the right type."""
        binding = self.frame.scopes[0].get(name)
        if not self.is_array(name) or len(self.declared[name].groups) != len(shape):
            return None
        view = self._receive(ctx, name, shape, span) if not isinstance(binding, Broken) else None
        if view is None or view.array.name in ctx.mentioned or not same(view.array.element, element):
            return None
        ctx.mentioned.add(view.array.name)
        return view

    def assign_array(self, ctx: Context, name: tree.Name, source: View, span: Span) -> None:
        binding = self.frame.scopes[0][name.text]
        if isinstance(binding, Fixed) and isinstance(binding.value, View) and binding.value.array == source.array:
            return
        if loop := ctx.parallel_since(self.frame.level):
            hint = f"store to its elements, as in `{name.text}[i] = ...`"
            raise Mistake(name.span, f"a whole result can't be assigned inside a `{loop.kind}` loop", hint)
        rank = len(self.declared[name.text].groups)
        if rank != len(source.shape):
            message = (
                f"`{name.text}` has {counted(rank, 'axis', 'axes')}, but it is assigned an array of {len(source.shape)}"
            )
            raise Mistake(span, message, "make the shapes agree")
        target = self._receive(ctx, name.text, source.shape, span)
        if target is None:
            binding = self.frame.scopes[0][name.text]
            raise names.too_early(ctx, name, binding) if isinstance(binding, Waiting) else Reported
        ctx.mentioned.add(target.array.name)
        arrays.copy(ctx, target, source, span)
        is_fresh = source.array.space == "scratch" and source.array.name not in ctx.mentioned
        # A store to a signed type raises rather than change a value, and either type computes in i64.
        elements = {source.array.element, target.array.element}
        is_faithful = len(elements) == 1 or all(kinds(element) == {"signed"} for element in elements)
        if is_fresh and self._at_top and is_faithful and self._only_loaded(name):
            # What the prover knows of `offsets` or `argsort` is about the source, so later loads go there.
            self.frame.scopes[0][name.text] = Fixed(source, "a result")

    def _only_loaded(self, assigned: tree.Name) -> bool:
        """Whether the op does nothing with a result but assign it this once, and read its elements."""
        assert self.frame.node
        nodes = list(tree.walk(*self.frame.node.body))
        stores = {target for node in nodes if isinstance(node, tree.Assign) for target in node.targets}
        stores |= {node.target for node in nodes if isinstance(node, tree.Update)}
        others = stores | {node.base for node in nodes if isinstance(node, tree.Attribute)}
        loads = {node.base for node in nodes if isinstance(node, tree.Subscript) and node not in others}
        uses = (node for node in nodes if isinstance(node, tree.Name) and node.text == assigned.text)
        return all(use is assigned or use in loads for use in uses)
