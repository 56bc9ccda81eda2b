"""A view of what the compiler made of an op: the fate of each check, and the schedule for each target.

`marks`, `schedules`, `resources` and `launches` find the facts, `report` gathers them as plain data, and `text` and
`page` show it.
"""

from kgen.explain.page import as_html
from kgen.explain.passes import after_each_pass
from kgen.explain.report import Explanation, explain
from kgen.explain.text import as_text

__all__ = ["Explanation", "after_each_pass", "as_html", "as_text", "explain"]
