"""Exact decision trees. `docs/architecture.md` sketches how the modules fit together."""
