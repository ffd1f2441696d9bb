"""Finding one node's best split from class counts. Shared by every way of growing."""
