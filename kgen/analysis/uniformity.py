"""Which values and branches are the same in all iterations of a parallel loop, when those run in step.

What isn't *uniform* is *divergent*: the loop's variable, any array that the loop writes, and what depends on them or
is assigned under divergent control.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.affine import as_sum
from kgen.ir.walk import Tree, arrays_written, blocks_of, header_of, walk


class Uniformity:
    def __init__(
        self,
        variable: ir.Var,
        body: ir.Block,
        may_share: Callable[[Uniformity, ir.Loop | ir.While], bool] = lambda *_: True,
    ) -> None:
        """`may_share` says whether the iterations should run an inner loop together, where they could."""
        self.variable, self.may_share = variable, may_share
        self.written, self.definitions = arrays_written(body), effects.definitions_in(body)
        self.reduced = effects.outer_assigned(body)
        self.divergent = {variable, *self.reduced}
        known = 0
        while known < len(self.divergent):
            known = len(self.divergent)
            for statement in self.in_step(body):
                if self.is_repeated(statement):
                    self.divergent |= effects.outer_assigned(statement)
                    self.divergent |= {statement.variable} if isinstance(statement, ir.Declare) else set()
        self.own_variables = self.divergent & {s.variable for s in self.in_step(body) if isinstance(s, ir.Declare)}
        """Those of which each iteration needs its own while they run in step."""

    def is_divergent(self, tree: Tree) -> bool:
        return any(
            node in self.divergent
            if isinstance(node, ir.Var)
            else isinstance(node, ir.Load | ir.ArrayRef) and node.array in self.written
            for node in walk(tree)
        )

    def has_uniform_control(self, statement: ir.Statement) -> bool:
        """Whether all iterations take the same way through a branch or a loop."""
        if not isinstance(statement, ir.If | ir.Loop | ir.While) or self.is_divergent(header_of(statement)):
            return False
        if isinstance(statement, ir.If):
            return True
        return not any(effects.jumps_out_of(statement.body)) and self.may_share(self, statement)

    def is_repeated(self, statement: ir.Statement) -> bool:
        """Whether each iteration must run the statement for itself."""
        return not self.has_uniform_control(statement) and self.is_divergent(statement)

    def in_step(self, block: ir.Block) -> Iterator[ir.Statement]:
        """The statements that all iterations come to together."""
        for statement in block:
            yield statement
            if self.has_uniform_control(statement):
                for inner in blocks_of(statement):
                    yield from self.in_step(inner)

    def is_consecutive(self, index: ir.Expr) -> bool:
        """Whether neighbouring iterations have neighbouring subscripts."""
        terms = as_sum(index, self.definitions)
        return terms.pop(self.variable, 0) == 1 and not self.is_divergent(tuple(terms))
