"""Cells that train others. Each public name of the files here is also in `nn`."""
