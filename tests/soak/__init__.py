"""Many mixed clients on one server for a long time. See docs/robustness.md."""
