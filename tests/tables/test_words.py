"""Splitting texts into words."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep.tables.columns.words import normalize_texts

WORDS = {
    "Where's my CARD?!": "where's my card",
    "  'quoted' ''twice'' dogs' \t\n end' ": "quoted twice dogs end",
    "don\u2019t don\u00b4t": "don't don't",
    "Caf\u00e9 cafe\u0301 STRASSE Stra\u00dfe": "caf\u00e9 caf\u00e9 strasse strasse",
    "\uff21\uff22\uff11 \ufb01ne\u00a0print": "ab1 fine print",
    "top-up of £5, e_mail": "top up of £ 5 e mail",
    "soft\u00adware zero\u200bwidth": "software zero width",
    "मैं हिन्दी बोलता हूँ।": "मैं हिन्दी बोलता हूँ",
    "我爱ATM机。": "我 爱 atm 机",
    "안녕 하세요": "안녕 하세요",
    "good👍🏽👍 \u2764\ufe0f": "good 👍 👍 \u2764",
    "... ' ?": "",
    "": "",
}


def test_texts_become_lower_case_words():
    assert normalize_texts(np.array(list(WORDS), object)).tolist() == list(WORDS.values())


@settings(max_examples=50, deadline=None)
@given(st.lists(st.text("a' \n,é我👍\u0301\u200d\0", max_size=8), min_size=1))
def test_one_space_separates_words_and_none_has_an_apostrophe_at_its_edge(texts):
    for text in normalize_texts(np.array(texts, object)):
        assert text == " ".join(word.strip("'") for word in text.split())
