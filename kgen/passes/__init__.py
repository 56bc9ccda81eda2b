"""Decides how an op runs on a target: what is a kernel, how loops meet threads, and where the checks go.

Every rule looks at the shape of the IR alone. `stages` cuts the body into host steps and kernels, with help from
`invariants`, `transaction`, `holding` and `reuse`; `cpu` and `cuda` hold each target's own rules.
"""
