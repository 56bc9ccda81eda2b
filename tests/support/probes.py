"""Small ops that show what the runtime made of their arguments."""

import functools

import kgen

SPEC = """\
op filled[T: any](like: T[N], value: T) -> (out: T[N]):
    parallel i in 0..N:
        out[i] = value

op either[T: any](a: T, b: T = none) -> (out: T):
    out = a if b is none else b

op everything[T: float, I: index](
    total: mut T[N, *D],
    x: T[N, *D],
    starts: I[N + 1],
    corners: f32[3],
    rows: size,
    shift: i32 = 0,
    weights: T[N] = none,
    mode: "add" | "keep" = "add",
):
    parallel i in 0..N, d in 0..D:
        if mode == "add":
            total[i, d] += x[i, d] * (1 if weights is none else weights[i])

op pairs(x: f64[N], y: f64[M], n: i64) -> (out: f64[N], rest: i64):
    require N % 2 == 0, "x must hold pairs"
    parallel i in 0..N:
        out[i] = x[i] + y[i]
    rest = N % n

op grid(rows: size, cols: size) -> (out: f64[rows, cols]):
    pass

op spread(counts: i64[N] in 0..) -> (out: f64[K]):
    K = sum(counts[i] for i in 0..N)

op scratched(n: size, at: i64 in 0..n) -> (out: f64):
    scratch = zeros(f64, n)
    parallel i in 0..n:
        scratch[i] = i
    out = scratch[at]
"""


@functools.cache
def probes():
    return kgen.compile(SPEC)
