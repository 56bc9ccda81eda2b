"""The jinja2 templates, and the filters that keep a user's text from being read as code."""

from __future__ import annotations

import json
from functools import cache
from typing import Any

import jinja2

from kgen.folders import TEMPLATES


def comment(text: str) -> str:
    """For a C++ comment of one line: nothing in it can end the line, or join the next to it."""
    return "".join(c if c.isprintable() else " " for c in text).rstrip("\\ ")


def literal(value: object) -> str:
    """Source text for a value, whatever characters its strings hold."""
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)
        case tuple() | list():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case float() if value - value != 0:
            return "1e999 - 1e999" if value != value else "1e999" if value > 0 else "-1e999"
    return repr(value)


def constructor(record: Any) -> str:
    """A call that makes a named tuple again. Fields with defaults go by name, and only if they differ."""
    defaults, fields = record._field_defaults, record._asdict().items()
    required = (literal(value) for name, value in fields if name not in defaults)
    optional = (f"{name}={literal(value)}" for name, value in fields if value != defaults.get(name, value))
    return f"{type(record).__name__}({', '.join((*required, *optional))})"


def docstring(text: str) -> str:
    escaped = "".join(c if c == "\n" or c.isprintable() else repr(c)[1:-1] for c in text.replace("\\", "\\\\"))
    escaped = escaped.replace('"""', r"\"\"\"") + "\n" * ("\n" in text or text.endswith('"'))
    return f'"""{escaped}"""'


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"comment": comment, "literal": literal, "docstring": docstring, "constructor": constructor}
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
