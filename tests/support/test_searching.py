import random
import re

import pytest
from gpuguard.support.searching import Search, pieces_of


@pytest.mark.parametrize(
    "expression, parts",
    [
        (r"firstword(second|third)?end\.|(?P<name>other\w+)words?!", "firstword second third end. other word words !"),
        (r"(?<!not)(one(long|short)|two)thing[a-c]{1,2}\(s\)", "not one long short two thing a b (s) onelongthing"),
    ],
)
def test_it_finds_what_the_plain_search_finds(expression, parts):
    choose, search, matches = random.Random(0), Search(expression), 0
    for _ in range(20000):
        text = "".join(choose.choice(parts.split()) for _ in range(6))
        wanted, found = re.search(expression, text), search.first(text, pieces_of(text))
        assert (found.span() if found else None) == (wanted and wanted.span()), text
        matches += bool(wanted)
    assert matches > 20
