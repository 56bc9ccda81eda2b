"""Puts other passes into a target's list."""

from dataclasses import replace
from unittest import mock


def instead_of(target, name, function):
    """A patch, under which `function` runs in place of the pass `name`."""
    assert name in (one.name for one in target.passes)
    passes = tuple(replace(one, function=function) if one.name == name else one for one in target.passes)
    return mock.patch.dict(vars(target), passes=passes)


def ahead_of(target, name, added):
    """A patch, under which the pass `added` runs before the pass `name`."""
    at = [one.name for one in target.passes].index(name)
    return mock.patch.dict(vars(target), passes=(*target.passes[:at], added, *target.passes[at:]))
