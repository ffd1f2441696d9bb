"""Growing a tree: large nodes level by level over blocks, small ones whole within a task."""
