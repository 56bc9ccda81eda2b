import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygments.token import Comment, Keyword, Name, Number, String

from kgen.lexer import SpecLexer

SPEC = """\
@proved
op f[T: float | index, B: static](ids: mut sorted i64[N] in 0..V or -1, at: T[R] partitions 0..N, V: size):
    '''for # no comment'''
    parallel i in 0..N step 2:  # if
        ids[i] last= min(1.5e-3, inf)
"""


def words(text, kind):
    return [word for found, word in SpecLexer().get_tokens(text) if found is kind]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Keyword, ["op", "in", "or", "parallel", "in", "inf"]),
        (Keyword.Pseudo, ["mut", "sorted", "partitions", "step", "last"]),
        (Keyword.Type, ["float", "index", "static", "i64", "size"]),
        (Name.Function, ["f"]),
        (Name.Builtin, ["min"]),
        (Name.Decorator, ["@proved"]),
        (Number, ["0", "1", "0", "0", "2", "1.5e-3"]),
        (String, ["'''for # no comment'''"]),
        (Comment.Single, ["# if"]),
    ],
    ids=str,
)
def test_each_kind_of_token(kind, expected):
    assert words(SPEC, kind) == expected


def test_a_word_that_is_only_a_name():
    text = "if sorted: step max= size + index\nsum = step if last else min\n"
    assert words(text, Name) == ["sorted", "step", "size", "index", "sum", "step", "last", "min"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("op a0.:[\"'\\#@\n\r\té"))
def test_no_text_is_lost(text):
    assert "".join(token for _, _, token in SpecLexer().get_tokens_unprocessed(text)) == text
