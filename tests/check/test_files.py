from kgen.check import check_source
from kgen.folders import LIBRARY_SPECS
from kgen.syntax import read_source


def check_files(folder, **texts):
    for stem, text in texts.items():
        (folder / f"{stem}.kg").write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_source(read_source(folder / "main.kg", "specs/main.kg"), folder)


def messages(checked):
    return [(each.span.source.name, each.span.line, each.message) for each in checked.diagnostics]


def test_imports_are_followed_and_listed_once(tmp_path):
    checked = check_files(
        tmp_path,
        main="from left import twice as double\nfrom right import (WIDTH, other,)\n"
        "op f() -> (out: i64[WIDTH]): out[0] = double(1)",
        left="from base import ONE\nconst WIDTH = 9\ndef twice(v): return v * (ONE + ONE)",
        right="from base import ONE\nfrom kgen.shuffle import shift_up\nconst WIDTH = ONE + 2\nop other(): pass",
        base="const ONE = 1",
    )
    (op,) = checked.ops
    assert not checked.diagnostics
    assert (op.results[0].array.shape[0].value, op.body[-1].value.value) == (3, 2)
    files = [tmp_path / f"{stem}.kg" for stem in ("left", "right", "base")]
    assert sorted(checked.imports) == sorted([*files, LIBRARY_SPECS / "shuffle.kg"])


def test_a_cycle_is_named(tmp_path):
    checked = check_files(tmp_path, main="from a import A\nconst M = 1", a="from main import M\nconst A = M")
    cycle = "these files import each other: specs/main.kg -> specs/a.kg -> specs/main.kg"
    assert messages(checked) == [("specs/a.kg", 1, cycle)]


def test_mistakes_in_imported_files_are_shown_there_and_spare_other_ops(tmp_path):
    checked = check_files(
        tmp_path,
        main="from a import f\nfrom b import g\nfrom c import h\n"
        "op bad(): v = f() + g()\nop worse(): h(1)\nop good(): pass",
        a="\ndef f(:",
        b="# Größe".encode("latin-1"),
        c="def h(x): return x[0]",
    )
    assert [op.name for op in checked.ops] == ["good"]
    assert messages(checked) == [
        ("specs/a.kg", 2, "unexpected `:`"),
        ("specs/b.kg", 1, "this file isn't UTF-8"),
        ("specs/c.kg", 1, "an array should stand here, but this is a number"),
    ]
    assert len(checked.imports) == 3


def test_a_file_that_cannot_be_read(tmp_path):
    (tmp_path / "folder.kg").mkdir()
    checked = check_files(tmp_path, main="from folder import f\nfrom helpres import g", helpers="")
    unreadable, missing = checked.diagnostics
    assert "specs/folder.kg can't be read" in unreadable.message
    assert (missing.message, missing.hint) == ("there is no file specs/helpres.kg", "did you mean `helpers`?")


def test_a_chain_of_imports_has_a_limit(tmp_path):
    chain = {f"f{n}": f"from f{n + 1} import A" for n in range(200)}
    (diagnostic,) = check_files(tmp_path, main="from f0 import A", **chain).diagnostics
    assert "imports nest more than" in diagnostic.message
