"""The instruments: a clock for calls, and probes of the host and of memory."""
