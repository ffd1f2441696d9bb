"""What every layer needs: errors, limits, progress, safe writes and kernel compilation."""
