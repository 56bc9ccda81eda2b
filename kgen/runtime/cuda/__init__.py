"""Runs an op's CUDA host program on a device, which is a GPU or the simulator."""
