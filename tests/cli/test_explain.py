"""`kgen explain`, as text, as JSON and as a page."""

import json
import pickle
import re
from html.parser import HTMLParser

import pytest

import kgen
from kgen.passes.pipeline import COMMON, CPU, GPU

MIXED = """\
op mixed(x: f64[N], y: f64[M], idx: i64[N], safe: i64[N] in 0..M, n: i64) -> (out: f64[N]):
    parallel i in 0..N:
        out[i] = y[i] + x[idx[i]] + y[safe[i]] + idx[i] % n
"""
MARKUP = """</style></title><script>alert("é")</script> & {{ 1 }} $a$"""


class Page(HTMLParser):
    """The elements in order, each as its tag, its attributes and all the text in it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(html)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", "class": ""} | dict(attributes))
        if tag != "meta":
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, text):
        for element in self.open:
            element["text"] += text

    def texts(self, name):
        return [one["text"] for one in self.elements if name in (one["tag"], *one["class"].split())]


@pytest.fixture
def explain(project):
    def run(spec, *options, status=0):
        project.write("a.kg", spec)
        return project.kgen("explain", "a.kg", *options, status=status)

    return run


def test_each_verdict_is_under_its_access(explain):
    lines = explain(MIXED).splitlines()
    assert lines[0] == "mixed: accesses: 5 proved, 1 host, 1 guarded; arithmetic: 0 proved, 1 host, 0 guarded"
    assert lines[5:11] == [
        "  3 |         out[i] = y[i] + x[idx[i]] + y[safe[i]] + idx[i] % n",
        "    |         ------            ------      -------    ------ proved",
        "    |                  ^^^^ host, axis 0 of y: tested before the launch: N <= M",
        "    |                         ^^^^^^^^^ guarded, axis 0 of x: `idx in 0..N` would prove it",
        "    |                                     ---------- proved, axis 0 of y: from `safe in 0..M`",
        "    |                                                  ^^^^^^^^^^ host, division: tested before the launch: "
        "N <= 0 or n != 0",
    ]
    assert lines.index("on the CPU:") < lines.index("on a GPU:")


def test_json_agrees_with_the_build(explain, project):
    (op,) = json.loads(explain(MIXED, "--json"))
    row = project.build("a.kg").splitlines()[2].split()
    verdicts = [mark["verdict"] for mark in op["marks"] if mark["kind"] == "subscript"]
    assert [str(verdicts.count(verdict)) for verdict in ("proved", "host", "guarded")] == row[1:4]
    assert op["cuda"] == (project.root / "generated" / "mixed.cu").read_text()
    for mark in op["marks"]:
        assert MIXED.splitlines()[mark["line"] - 1][mark["column"] - 1 : mark["end_column"] - 1] == mark["text"]
    assert all(any("i in 0..N" in step["text"] for step in steps) for steps in op["schedules"].values())


def test_a_remedy_removes_its_guard_and_a_named_invariant_is_needed(explain):
    def guarded(spec):
        return {m["text"]: m["remedy"] for m in json.loads(explain(spec, "--json"))[0]["marks"] if m["remedy"]}

    assert guarded(MIXED) == {"x[idx[i]]": "idx in 0..N"}
    assert guarded(MIXED.replace("idx: i64[N]", "idx: i64[N] in 0..N")) == {}
    assert guarded(MIXED.replace(" in 0..M", ""))["y[safe[i]]"] == "safe in 0..M"


def test_an_excerpt_is_the_op_and_what_it_inlines(explain, project):
    project.write("helpers.kg", "def first(x):\n    return x[0]\n")
    spec = (
        "from helpers import first\n\n@proved\nop a(x: f64[N]) -> (y: f64):\n"
        '    """Its text goes on:\nop is a word.\n"""\n    y = first(x)\n\n# About b.\n'
        "op\tb(x: f64[N]) -> (y: f64):\n\ty = x[1]\n"
    )
    first, second = json.loads(explain(spec, "--json"))
    places = [(line["file"], line["number"]) for line in first["lines"]]
    assert places == [*(("a.kg", number) for number in range(3, 9)), ("helpers.kg", 2)]
    assert [line["number"] for line in second["lines"]] == [11, 12]
    assert "helpers.kg:2 (inlined)" in explain(spec, "a")
    assert "  12 |     y = x[1]\n     |         ^^^^ host" in explain(spec, "b")


def test_arch_adds_each_kernels_resources(explain):
    pytest.importorskip("cupy")
    spec = "op total(x: f64[N]) -> (y: f64):\n    y = sum(x[i] for i in 0..N)\n"
    (op,) = json.loads(explain(spec, "--json", "--arch", "sm_90"))
    assert len(op["resources"]) == op["cuda"].count("__global__")
    assert all(one["kernel"] in op["cuda"] and 0 < one["registers"] < 256 for one in op["resources"])
    assert any(one["shared_bytes"] for one in op["resources"])
    assert "can't compile for sm_9; it knows" in explain(spec, "--arch", "sm_9", status=1)


def test_passes_show_the_ir_after_each(explain):
    _, *parts = re.split(r"^==== mixed, (.*)\n", explain(MIXED, "--passes"), flags=re.MULTILINE)
    listings = dict(zip(parts[::2], parts[1::2], strict=True))
    assert len(listings) == 1 + len(COMMON) + len(CPU.passes) + len(GPU.passes)
    assert "kernel" not in listings["as proved"] and "kernel" in listings["cuda, after outline_kernels"]
    assert "guard(subscript) not outside(x_index" in listings["cpu, after guard_kernels"]
    assert not listings["cuda, after place_barriers: no change"]


@pytest.mark.parametrize(
    ("spec", "options", "status", "message"),
    [
        (MIXED, ["other"], 2, "there is no op other; there are mixed"),
        (MIXED, ["--json", "--html"], 2, "choose one of --json, --html and --passes"),
        ("# Nothing yet.\n", [], 1, "hold no op"),
        (MIXED.replace("y[i]", "z[i]"), ["mixed"], 1, "a.kg:3:18: error: unknown name `z`"),
        (MIXED.replace("out[i]", "out[0]"), [], 1, "collide on `out`"),
    ],
    ids=["op", "formats", "empty", "mistake", "race"],
)
def test_refusals(explain, spec, options, status, message):
    assert message in explain(spec, *options, status=status)


def test_the_page_has_the_spec_beside_its_cuda(explain):
    page, (op,) = Page(explain(MIXED, "--html")), json.loads(explain(MIXED, "--json"))
    assert page.texts("kg-text") == [*MIXED.splitlines(), *op["cuda"].splitlines()]
    assert page.texts("kg-guarded") == ["guarded", "x[", "]", "x[idx[i]]"]
    assert "x[idx[i]]\nguarded, axis 0 of x: idx in 0..N would prove it" in page.texts("kg-remark")
    assert any("line 3: subscript" in row for row in page.texts("kg-guard"))
    assert not any({"src", "href"} & set(element) for element in page.elements)


def test_a_users_text_stays_text_on_the_page(project):
    spec = (
        f"""op f(x: f64[N]) -> (y: f64):\n    '''{MARKUP}'''\n    require N > 1, '{MARKUP}'\n    y = x[1]  # {MARKUP}"""
    )
    name = '<i a="b">&amp;.kg'
    project.write(name, spec)
    page = Page(project.kgen("explain", name, "--html"))
    assert page.texts("kg-text")[:4] == spec.splitlines()
    assert page.texts("title") == page.texts("h1") == [name]
    assert page.texts("script") == page.texts("i") == []


def test_a_notebook_shows_the_same(explain):
    ops = kgen.compile(MIXED)
    shown, page = Page(ops._repr_html_()), Page(explain(MIXED, "--html"))
    assert shown.texts("html") == []
    assert shown.texts("kg-remark") == page.texts("kg-remark") != []
    assert list(vars(ops)) == ["mixed"]
    assert pickle.loads(pickle.dumps(ops))._repr_html_() == ops._repr_html_()


def test_kernels_have_their_own_names(explain):
    spec = "op f(x: f64[N]) -> (y: f64):\n    y = sum(x[i] for i in 0..N) / max(x[i] for i in 0..N)\n"
    (op,) = json.loads(explain(spec, "--json"))
    told = re.findall(r"kernel (f_\w+)", json.dumps(op["schedules"]["cuda"]))
    assert len(told) > 1
    assert told == re.findall(r"KG_KERNEL\((\w+)\)", op["cuda"])


@pytest.mark.parametrize(
    ("parameters", "statement", "advice"),
    [
        ("p: i64[K + 1] partitions 0..N", "out[i] = x[p[i]]", None),
        ("p: i64[K + 1] partitions 0..M, y: f32[M]", "out[i] = x[p[i]]", "p in 0..N"),
        ("p: i64[K] in N..", "out[i] = x[p[i]]", None),
        ("p: i64[K] in 0..", "out[i] = x[p[i]]", "p in 0..N"),
        ("p: u8[K]", "out[i] = x[p[i]]", "p in 0..N"),
        ("p: i64[K]", "if p[i] != -1: out[i] = x[p[i]]", "p in 0..N or -1"),
        ("p: i64[K]", "if p[i] < 0: out[i] = x[p[i] + N]", None),
        ("p: unique i64[K], y: f32[K]", "out[i] = y[p[i] + 1]", None),
        ("p: unique i64[K] in 1..K + 1, y: f32[K]", "out[i] = y[p[i]]", None),
        ("p: unique i64[K], y: f32[K]", "out[i] = y[p[i]]", "p in 0..K"),
        ("p: i64[K]", "out[i] = x[max(min(p[i], N - 1), 0)]", None),
        ("p: i64[K] in 5..", "out[i] = x[max(min(p[i], 4), 3)]", None),
        ("p: i64[K], k: i64", "out[i] = x[min(max(p[i], k, 0), N - 1)]", None),
        ("p: i64[K], k: i64", "out[i] = x[max(min(p[i], k), 0)]", "p in 0..N"),
        ("p: i64[K]", "out[i] = 7 // p[i]", "p in 1.."),
        ("p: i64[K] in -9..1", "out[i] = 7 // p[i]", None),
    ],
)
def test_advice_can_be_met_and_bears_on_the_access(explain, parameters, statement, advice):
    spec = f"op f(x: f32[N], {parameters}) -> (out: f32[K]):\n    parallel i in 0..K:\n        {statement}\n"
    guarded = [mark for mark in json.loads(explain(spec, "--json"))[0]["marks"] if mark["verdict"] == "guarded"]
    assert {mark["remedy"] for mark in guarded if mark["kind"] != "overflow"} == {advice}


def test_advice_heeds_a_later_demand(explain):
    spec = (
        "op f(x: f32[N], p: i64[K]) -> (out: f32[K]):\n    parallel i in 0..K:\n        out[i] = x[abs(p[i])]\n"
        "    require all(p[i] < 0 for i in 0..K)\n"
    )
    assert "guarded, axis 0 of x" in (text := explain(spec)) and "would prove" not in text


def test_advice_inside_a_while(explain):
    spec = (
        "op f(x: f32[N], p: i64[K], k: i64) -> (out: f32[K]):\n    left = k\n    while left > 0:\n        left -= 1\n"
        "        parallel i in 0..K:\n            out[i] += x[p[i]]\n"
    )
    assert "`p in 0..N` would prove it" in explain(spec)
