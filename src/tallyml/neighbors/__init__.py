"""Exact nearest neighbours, and the classifier that lets them vote."""
