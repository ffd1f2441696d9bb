"""Engines run functions over opaque blocks. They know no algorithm."""
