"""What is generated says what the op table says."""

import pytest

from tests.generated.documents import DOCUMENTS
from tests.generated.sources import SOURCES

FILES = SOURCES | DOCUMENTS


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_it_is_current(path):
    assert path.read_text("utf-8") == FILES[path](), "Run scripts/generate."
