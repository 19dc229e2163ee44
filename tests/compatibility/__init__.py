"""What the last release promised its callers, and whether this tree still keeps it."""
