from pathlib import Path

import pytest

from kgen.diagnostics import Source, SpecError
from kgen.syntax import parse, read_source, tree
from tests.support.spec_cases import report

SPEC = '''\
# Größen, in a comment
op größe(x: f32[N],  # inside brackets, lines and indentation don't count
) -> (out: f32[N]):
    """Two
lines."""

    parallel i in 0..N:
  # nor does a comment's
        out[i] = x[i] + \\
            1
'''


def outline(text):
    """The tree, but for its columns."""
    (op,) = parse(Source("a.kg", text)).items
    return [op.doc, *((type(node), node.span.line, getattr(node, "text", None)) for node in tree.walk(op))]


def refusal(source):
    with pytest.raises(SpecError) as caught:
        parse(source)
    return str(caught.value)


def test_syntax_errors(golden):
    cases = Path(__file__).with_name("refused.kg")
    golden(cases.with_suffix(".txt"), report(cases, refusal))


@pytest.mark.parametrize(
    "text",
    [
        SPEC.replace("\n", "\r\n"),
        SPEC.replace("\n", "\r"),
        "\ufeff" + SPEC,
        SPEC.replace("    ", "\t"),
        SPEC.rstrip("\n"),
        SPEC + "   ",
        SPEC.replace("ö", "o\u0308"),
    ],
    ids=["CRLF", "CR", "BOM", "tabs", "no last newline", "last line blank", "decomposed accent"],
)
def test_ways_of_saving_give_the_same_tree(text, tmp_path):
    path = tmp_path / "a.kg"
    path.write_bytes(text.encode())
    assert outline(text) == outline(read_source(path, "a.kg").text) == outline(SPEC)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(encoding, tmp_path):
    path = tmp_path / "a.kg"
    path.write_bytes((SPEC if encoding == "latin-1" else "op f(): pass").encode(encoding))
    with pytest.raises(SpecError, match="isn't UTF-8"):
        parse(read_source(path, "a.kg"))


@pytest.mark.parametrize("text", ["", "\n\n", "# only a comment", '"""Only a docstring."""'])
def test_a_file_may_be_empty(text):
    assert parse(Source("a.kg", text)).items == ()


def test_a_span_ends_with_its_first_line():
    (const,) = parse(Source("a.kg", "const A = (1 +\r\n  2)")).items
    assert const.value.span.text == "(1 +"
    assert [operand.span.text for operand in const.value.operands] == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "value"),
    [("0xFe", 254), ("1_000", 1000), ("1.", 1.0), (".5", 0.5), ("1e-3", 0.001), ("2E+2", 200.0), (r'"a\"\d"', r'a"\d')],
)
def test_literals(text, value):
    (const,) = parse(Source("a.kg", f"const A = {text}")).items
    assert const.value.value == value and type(const.value.value) is type(value)
