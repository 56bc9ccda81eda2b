"""What a spec exercises: the language's constructs, the prover's verdicts, and the scheduler's rules.

A rule is known by the mark that it leaves in the generated code.
"""

import re

from kgen import ir
from kgen.ir.types import CLASSES, ELEMENTS
from kgen.ir.walk import checks_in

_WORDS = (
    *ELEMENTS,
    *ir.MATH_ARITY,
    *("const", "def", "import", "return", "proved", "static", "size", "rank", "mut", "sorted", "unique", "partitions"),
    *("parallel", "blocks", "threads", "step", "while", "break", "continue", "elif", "else", "and", "or", "not"),
    *("zeros", "full", "shared", "private", "sum", "prod", "argmin", "argmax", "offsets", "argsort", "require"),
    *("abs", "cdiv", "pow", "highest", "lowest", "inf", "nan", "wide", "len", "shape", "dtype", "pass"),
)
_OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=", "??")
_UPDATES = ("+=", "-=", "*=", "min=", "max=", "|=", "&=", "last=", "/=", "//=", "%=", "**=", "^=", "<<=", ">>=")

CONSTRUCTS = {
    **{word: rf"\b{word}\b" for word in _WORDS},
    **{symbol: f" {re.escape(symbol)} " for symbol in (*_OPERATORS, *_UPDATES)},
    **{f"type class {name}": rf"[TI]: {name}\b" for name in CLASSES},
    **{f"reduction {name}": rf"\b{name}\([^,]* for " for name in ("min", "max", "any", "all")},
    "~": "~",
    "for": r"^ +for ",
    "if": r"^ +if ",
    "require all": r"require all\(",
    "range of an array": r"\] in \S*\.\..*,$",
    "range of a scalar": r": \w+ in \S*\.\..*,$",
    "padding value": r" or -1,",
    "group": r"[\[ ]\*[A-Z]",
    "default": r" = 1,$",
    "optional": r" = none,",
    "type test": r"\(T is ",
    "choice": r"\(mode [=!]=",
    "size from data": r"^ +K\d+ = ",
    "ragged loop": r"\]\.\.\w+\[",
    "conditional": r" if .* else ",
    "chained comparison": r" <= \S+ < ",
    "not in": r" not in ",
    "tuple": r"^ +v\d+, v\d+ = ",
    "tuple returned": r", v\d+ = helper\d+\(",
    "variable of every arm": r"^( +)if .*:\n\1    (v\d+) = .*\n\1else:\n\1    \2 = ",
    "typed variable": r"^ +v\d+: ",
    "copy of an array": r"^    out\d+ = (x|idx|out|state)\d+$",
    "several ranges in a reduction": r" for k\d+ in [^()]*(,| for) k\d+ in ",
    "argument by name": r"helper\d+\(\w+=",
    "default of a helper": r"^def .* = ",
    "docstring": '"""',
    "call of an op": r"^ .*callee\d+\(",
}

_CPU_RULES = {
    "range fused into loads": r"task\.fail\(\d+, \w+_value\w*, [^;]*\);",
    "range decided by the ends": r"for \(i64 end\b",
    "no zero-fill": r"call\.result<[^(]*\(\d+, /\*zeroed=\*/false, ",
    "zero-fill if a loop is empty": r"call\.result<[^(]*\(\d+, (?!/\*zeroed)",
    "undo log of boxes": r"task\.back_up\(",
    "undo log of elements": r"task\.back_up_element\(",
    "rows held wide": r"\bfirsts\w* = call\.scratch",
    "small steps in one kernel": r"<= 2048\.0\)",
    "owners of iterations": r"\biterations\w*_storage",
    "f16 held in f32": r"call\.hold<",
    "load reused": r"const \w+ x\d+_value\w* = ",
    "lanes in step": r"_first = \w+_start;",
    "lanes in tiles": r"kg::tile\(",
    "owners": r"kg::owned_first\(",
    "private copies": r"kg::own_copy\(",
    "screening": r"\bsuspects\b",
    "screening away from the ends": r"_inner_first",
    "compaction": r"kg::can_compact\(",
    "fetches in a pass of their own": r"kg::fetch\(",
    "tally": r"kg::tally\(",
    "searches in step": r"\bbusy\b",
    "branch as arithmetic": r"kg::choose\(",
    "recurrence in a register": r"_previous\w* = ",
    "decision without a branch": r"kg::blend\(",
    "lanes of 16 bits": r"simd::(add|subtract|variable)<u16>",
    "scan in a register": r"_running\b",
    "walk over set bits": r"kg::lowest_bit\(",
    "contraction in tiles": r"kg::is_worth_tiling\(",
    "arrays swapped": r"kg::swap\(",
    "time steps in tiles": r"kg::stencil_rows\(",
    "division by a reciprocal": r"kg::reciprocal\(",
    "steady state": r"_steady_st",
    "ring cut where it wraps": r"kg::until_wrap\(",
    "prefetch": r"kg::prefetch\(",
    "quiet stretches skipped": r"_is_taken\b",
    "loop in lanes": r"simd::fails_in_lanes<",
    "reduction over lanes": r"simd::Partial<",
    "lanes that part in a loop": r"\brunning\w* = simd::both",
    "lanes in doubt": r"simd::is_raised",
    "one lane after another": r"simd::take_lane",
    "vectorised loop": r"KG_INDEPENDENT",
    "scalar read by the host": r"call\.read\(",
    "host loop": r"host_program\(kg::Call& call\)[\s\S]*^    (for|while) ",
    "test on the host": r"call\.test\(",
    "scan": r"kg::scan\(",
    "sort": r"kg::argsort\(",
    "search for repeats": r"kg::find_repeats\(",
}
_CUDA_RULES = {
    "team of lanes": r"kg::Team\(",
    "groups of lanes": r"team\.in_groups\(",
    "array spread over lanes": r"kg::spread_view<",
    "a team's shared array": r"\.take<.*, team\)",
    "packs along rows": r"kg::in_packed_rows<",
    "steps in one launch": r"__launch_bounds__\(512",
    "winners of last=": r"_winners\d",
    "team of a block": r"kg::Block\(",
    "barrier": r"team\.sync\(\)",
    "barrier after guards": r"team\.sync_any\(",
    "reduction in a team": r"team\.reduce\(",
    "store by the leader": r"team\.rank == 0",
    "shared memory": r"kg::SharedMemory",
    "private array": r"items\d+_storage",
    "atomics": r"kg::update_(atomically|contended)\(",
    "block copies": r"kg::block_copy\(",
    "packs": r"kg::in_packs<",
    "packs along a shorter nest": r"kg::is_flat\(",
    "reduction of packs": r"kg::each\(",
    "range clamped": r"task\.clamp\(",
    "totals kept as bits": r"kg::count_where\(",
    "deterministic by columns": r"kg::teams_in_order\(.*, [A-Za-z]\w*\);",
    "interior tiles": r"^ *if \(.* <=? .*\{\n(.*_extent = .*\n)*.*kg::rounds",
    "steps after a reduction": r"task\.some_have_failed",
    "trips in batches": r"kg::in_flight",
    "loop in pieces": r"pieces\.share\(",
    "stamps for last=": r"kg::store_if_latest\(",
    "tally": r"kg::tally\(",
}
RULES = {
    **{f"cpu: {name}": (".cpp", mark) for name, mark in _CPU_RULES.items()},
    **{f"cuda: {name}": (".cu", mark) for name, mark in _CUDA_RULES.items()},
}
VERDICTS = [f"{kind} {place}" for kind in sorted(ir.OBLIGATIONS) for place in ("proved", "kernel")]
VERDICTS += [f"{kind} host" for kind in ("subscript", "division", "overflow", "require")]


def constructs_in(text):
    return {name for name, pattern in CONSTRUCTS.items() if re.search(pattern, text, re.MULTILINE)}


def found_in(text, op, generated):
    """`generated` holds the op's `.cpp` and `.cu` text, by suffix."""
    rules = {name for name, (suffix, mark) in RULES.items() if re.search(mark, generated[suffix], re.MULTILINE)}
    verdicts = {f"{check.kind} {op.findings.verdict(check).place}" for check in checks_in(op.body)}
    return frozenset(constructs_in(text) | rules | verdicts)
