"""The parts of mindspore_ops.py."""
