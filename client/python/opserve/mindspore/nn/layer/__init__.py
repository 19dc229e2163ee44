"""Layers. Each public name of the files here is also in `nn`."""
