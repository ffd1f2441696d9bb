"""The engine for a Spark cluster. It uses DataFrames only, so classic sessions and Spark Connect both work."""
