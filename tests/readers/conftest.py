import pytest


@pytest.fixture
def file(tmp_path):
    """Writes a file of the given text or bytes, and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
