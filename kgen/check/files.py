"""A file's names: its ops and defs, its constants, and what it imports."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from kgen import folders, ir
from kgen.check import expressions, helpers
from kgen.check.context import Context
from kgen.check.mistakes import Mistake, Reported, TooLarge, suggest
from kgen.check.ops import check_op
from kgen.check.values import Binding, Broken, Definition, Fixed, Literal, Scope, Text
from kgen.diagnostics import Diagnostic, Source, Span, SpecError
from kgen.syntax import limits, parse, read_source, tree


@dataclass(frozen=True)
class Checked:
    ops: tuple[ir.Op, ...]
    """Those defined in the file that have no mistake."""
    diagnostics: tuple[Diagnostic, ...]
    imports: tuple[Path, ...]
    """Every other file that was read."""


def check_source(source: Source, folder: Path | None = None) -> Checked:
    """Checks a spec. `folder` is where the files that it imports are."""
    loader = _Loader()
    ops = []
    try:
        file = parse(source)
    except SpecError as error:
        return Checked((), error.diagnostics, ())
    path = folder / PurePosixPath(source.name).name if folder else None
    names = loader.names(file, _Place(source.name, path))
    for helper in (item for item in file.items if isinstance(item, tree.Helper)):
        loader.diagnostics += helpers.unknown_names(helper, names)
    for node in (item for item in file.items if isinstance(item, tree.Op)):
        op, diagnostics = check_op(node, names)
        loader.diagnostics += diagnostics
        binding = names[node.name.text]
        if op and isinstance(binding, Fixed) and isinstance(binding.value, Definition) and binding.value.node is node:
            ops.append(op)
    return Checked(tuple(ops), _once_each(loader.diagnostics), tuple(loader.loaded))


def _once_each(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Inlined code is checked at each call; of its reports at one place, the one with the fewest calls is kept."""
    by_place: dict[Span, Diagnostic] = {}
    for diagnostic in sorted(diagnostics, key=lambda each: len(each.notes)):
        by_place.setdefault(diagnostic.span, diagnostic)
    return SpecError(by_place.values()).diagnostics


@dataclass(frozen=True)
class _Place:
    name: str
    path: Path | None


@dataclass
class _Loader:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    loaded: dict[Path, Scope | None] = field(default_factory=dict)
    """None for a file that doesn't parse."""
    importers: list[_Place] = field(default_factory=list)

    def names(self, file: tree.File, place: _Place) -> Scope:
        names: Scope = {}
        places: dict[str, Span] = {}
        ctx = Context(names)

        def define(name: tree.Name, binding: Binding | None) -> None:
            if name.text in places:
                message = f"`{name.text}` is already defined, on line {places[name.text].line}"
                ctx.report(Mistake(name.span, message, "rename one of them"))
            else:
                names[name.text], places[name.text] = binding or Broken(), name.span

        self.importers.append(place)
        for item in file.items:
            match item:
                case tree.Import():
                    other = ctx.attempt(partial(self._import, item, place))
                    for name, alias in item.names:
                        define(alias, None if other is None else ctx.attempt(partial(_imported, other, name, item)))
                case tree.Const():
                    define(item.name, self._constant(item, names))
                case tree.Op():
                    define(item.name, Fixed(Definition(item, names), "an op"))
                case tree.Helper():
                    define(item.name, ctx.attempt(partial(helpers.define, item, names)))
        self.importers.pop()
        self.diagnostics += ctx.diagnostics
        return names

    def _constant(self, node: tree.Const, names: Scope) -> Fixed | None:
        ctx = Context(names)
        try:
            value = ctx.attempt(partial(expressions.evaluate, ctx, node.value))
        except TooLarge as mistake:
            self.diagnostics.append(mistake.diagnostic)
            return None
        if value is not None and (
            ctx.statements or not isinstance(value, Literal | ir.Const | ir.Limit | Text | ir.Element)
        ):
            hint = "build it from literals and earlier constants, with no overflow and no division by zero"
            ctx.report(Mistake(node.value.span, "this isn't a constant", hint))
        self.diagnostics += ctx.diagnostics
        return None if value is None or ctx.failures else Fixed(value, "a constant")

    def _import(self, node: tree.Import, importer: _Place) -> Scope:
        span = tree.through(node.module[0].span, node.module[-1].span)
        name, path = _locate(node, importer, span)
        chain = [place.name for place in self.importers]
        for position, place in enumerate(self.importers):
            if place.path and place.path.resolve() == path.resolve():
                cycle = " -> ".join([*chain[position:], name])
                raise Mistake(span, f"these files import each other: {cycle}", "move what they share to a third file")
        if len(chain) > limits.IMPORT_DEPTH:
            raise Mistake(span, f"imports nest more than {limits.IMPORT_DEPTH} deep", "merge some of the files")
        if path not in self.loaded:
            self._load(_Place(name, path), path, span)
        names = self.loaded[path]
        if names is None:
            raise Reported
        return names

    def _load(self, place: _Place, path: Path, span: Span) -> None:
        try:
            file = parse(read_source(path, place.name))
        except FileNotFoundError:
            others = [other.stem for other in path.parent.glob("*.kg")]
            hint = suggest(
                path.stem, others, "a spec imports from its own folder, or from the library: `from kgen.name`"
            )
            raise Mistake(span, f"there is no file {place.name}", hint) from None
        except OSError as error:
            raise Mistake(span, f"{place.name} can't be read: {error.strerror}", "make it a readable file") from None
        except SpecError as error:
            self.diagnostics += error.diagnostics
            self.loaded[path] = None
        else:
            self.loaded[path] = self.names(file, place)


def _locate(node: tree.Import, importer: _Place, span: Span) -> tuple[str, Path]:
    match [part.text for part in node.module]:
        case ["kgen", stem]:
            return f"kgen/specs/{stem}.kg", folders.LIBRARY_SPECS / f"{stem}.kg"
        case [stem] if importer.path:
            return str(PurePosixPath(importer.name).parent / f"{stem}.kg"), importer.path.parent / f"{stem}.kg"
        case [stem]:
            hint = f"put both in a folder and use `kgen build`; the library's specs are `kgen.{stem}` and the like"
            raise Mistake(span, "a spec given as a string has no folder to import from", hint)
    raise Mistake(
        span, "imports don't reach into other folders", "write `from name import ...` or `from kgen.name import ...`"
    )


def _imported(names: Scope, name: tree.Name, node: tree.Import) -> Binding:
    if name.text not in names:
        hint = suggest(
            name.text, names, "it has " + (", ".join(f"`{other}`" for other in list(names)[:8]) or "nothing")
        )
        raise Mistake(name.span, f"{node.module[-1].text}.kg has no `{name.text}`", hint)
    return names[name.text]
