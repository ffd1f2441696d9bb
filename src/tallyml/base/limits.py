"""The stated limits on input, all well above real use. `docs/limits.md` lists them for users."""

MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 5_000_000
MAX_CATEGORIES = 1_000_000
MAX_CLASSES = 10_000
MAX_LINE_BYTES = 16 * 2**20
