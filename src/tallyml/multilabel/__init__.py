"""Rows that have any number of labels: how good such data is, and learning from it."""
