"""The instruments: clocks for calls and for a GPU, and probes of the host and of memory."""
