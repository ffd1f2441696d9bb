"""What every layer needs: errors, limits, progress, safe writes and kernel compilation."""

import time

IMPORTED_AT = time.time()
"""Source that changed after this may not be what is running."""
