"""The page of modes says what the records say."""

from tests.docs.modes_page import COMMAND, PAGE, page_text


def test_it_is_current():
    assert PAGE.read_text("utf-8") == page_text(), f"run: {COMMAND}"
