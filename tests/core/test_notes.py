"""Notes are kinds with facts, and are worded last."""

import string

import pytest

from whyerr._core.notes import Caveat, Precaution, worded
from whyerr._core.wording import Private, shared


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


@pytest.mark.parametrize("kinds", [Caveat, Precaution])
def test_no_two_kinds_share_their_words_and_all_are_sound_templates(kinds):
    assert len(kinds.__members__) == len(kinds)
    for kind in kinds:
        assert "{" not in str(kind(*[1 for _ in string.Formatter().parse(kind.value)]))
