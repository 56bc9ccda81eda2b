"""Counts what calls ask of a device, simulated or real."""

import contextlib
from unittest import mock


@contextlib.contextmanager
def counting(device_class):
    """Gives a dict, which has the launches and the waits once the block has ended."""
    counts = {}
    with (
        mock.patch.object(device_class, "launch", autospec=True, side_effect=device_class.launch) as launch,
        mock.patch.object(device_class, "fetch", autospec=True, side_effect=device_class.fetch) as fetch,
    ):
        yield counts
    counts.update(launches=launch.call_count, waits=fetch.call_count)
