import pytest

from moot.debate.answers import find_choice, same_answer
from moot.debate.cases import Case


@pytest.mark.parametrize(
    ("text", "found"),
    [("heparin.", "Heparin"), ("B", "Heparin"), ("(b)", "Heparin"), ("B. Heparin", "Heparin"), ("Answer: A", "Aspirin"),
     ("A. Heparin", None), ("D", None), ("Warfarin", None), ("A, B", None), ("", None)],
)  # fmt: skip
def test_a_choice_is_named_by_its_text_or_its_letter(text, found):
    assert find_choice(text, ["Aspirin", "Heparin"]) == found


def test_a_choice_that_looks_like_a_letter_is_taken_as_text():
    assert find_choice("A", ["O", "B", "A"]) == "A"


@pytest.mark.parametrize(
    ("given", "wanted", "same"),
    [
        ("$1,200.00", "1200", True),
        ("18 dollars", "18", True),
        ("9 * 2 = 18", "18", True),
        ("1/2", "0.5", True),
        ("-5", "5", False),
        ("15", "1.5", False),
        ("5 g", "5 mg", False),
        ("18 or 19", "18", False),
        ("not 18", "18", False),
        ("2 million", "2000000", True),
        ("2 million", "2", False),
        ("答案是18元", "18", True),
        ("The liver.", "liver", True),
        ("type 1 diabetes", "type 2 diabetes", False),
        ("stage 2", "type 2", False),
        (None, "18", False),
        ("Rest", "Rest, drink fluids and see a doctor if the fever lasts", None),
    ],
)
def test_numbers_and_short_answers_are_graded_and_prose_is_not(given, wanted, same):
    assert same_answer(given, wanted) is same


@pytest.mark.parametrize(
    ("other", "alike"),
    [("which is safe with 1.5 MG aspirin", True), ("Which of the following is safe with 1.5 mg aspirin?", True),
     ("Which is safe with 15 mg aspirin?", False), ("Which is safe with 1.5 mg heparin?", False),
     ("Which is not safe with 1.5 mg aspirin?", False)],
)  # fmt: skip
def test_another_drug_or_dose_makes_another_case(other, alike):
    first = Case.of("Which is safe with 1.5 mg aspirin?", ["x", "y"])
    assert (first.likeness == Case.of(other, ["y", "x"]).likeness) is alike
