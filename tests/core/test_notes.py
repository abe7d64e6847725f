"""Notes are kinds with facts, and are worded last."""

import re
import string

import pytest

from whyerr._core.notes import Caveat, Guess, Precaution, Remark, Unused, worded
from whyerr._core.wording import Private, shared

FACTS = {"cell": "a", "foreign": "a", "pairs": [("a", "b")]} | dict.fromkeys(("cells", "list", "names", "rows"), ("a",))


def test_precautions_come_first_and_no_note_stands_twice():
    notes = worded([Caveat.NO_FLOOR(), "A sentence.", Precaution.LEAKING_ID("id"), Caveat.NO_FLOOR(), "A sentence."])
    assert notes["precautions"] == (str(Precaution.LEAKING_ID("id")),)
    assert notes["notes"] == (*notes["precautions"], str(Caveat.NO_FLOOR()), "A sentence.")


def test_a_private_fact_is_shown_but_not_saved():
    (note,) = worded([Caveat.FAILED_REFERENCE("mine", Private("a@b.org is bad", "ValueError"))])["notes"]
    assert note.endswith("a@b.org is bad.")
    assert shared(note).endswith("ValueError.")


def test_braces_in_a_columns_name_stay_text():
    assert "'{0}{x}'" in str(Caveat.PREDICTS_ALONE("{0}{x}").about("the new table"))


@pytest.mark.parametrize("kinds", [Caveat, Guess, Precaution, Remark, Unused])
def test_no_two_kinds_share_their_words_and_all_are_sound_templates(kinds):
    assert len(kinds.__members__) == len(kinds)
    for kind in kinds:
        gaps = [(place, style) for _, place, style, _ in string.Formatter().parse(kind.value) if place is not None]
        facts = {}
        for order, (place, style) in enumerate(gaps):
            facts.setdefault(int(place[:1] or order), FACTS.get(style, 1))
        assert not re.search(r"\{[\d:!}]", str(kind(*(facts[place] for place in sorted(facts)))))


def test_the_cells_and_the_file_in_a_note_are_shown_but_not_saved():
    note = str(Guess.LABELS_MERGED("town", [("OSLO", "Oslo")]).about(Private("'a.csv'")))
    assert note.startswith("In 'a.csv': In 'town', ")
    assert note.endswith(": 'OSLO' and 'Oslo'.")
    assert not re.search("(?i)oslo|csv", shared(note))


def test_a_list_of_cells_is_withheld_as_one():
    saved = shared(str(Guess.LABELS_MERGED("town", [("OSLO", "Oslo"), ("ayr", "Ayr")])))
    assert saved.endswith("merged: (withheld).")
