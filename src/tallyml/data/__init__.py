"""Files and frames become one schema and encoded blocks."""
