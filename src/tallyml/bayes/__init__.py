"""Naive Bayes over categorical, Gaussian and multinomial columns, from statistics that add up."""
