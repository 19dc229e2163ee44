"""Functions. Each public one of the files here is also in `ops`."""
