"""The ways in which `predict` finds a value among categories, as tables that SQL and ONNX can hold."""

import unicodedata
from functools import cache

import numpy as np

from tallyml.data.batch import FLOAT_EXACT, UNSEEN
from tallyml.data.encoding import BLANKS, ISO_DATE
from tallyml.data.vocabulary import NUMBER, WHOLE, Vocabulary, _as_number, loosely

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
NUMBER_PATTERN = "[-+]?([0-9]{1,50}([.][0-9]{0,50})?|[.][0-9]{1,50})(e[-+]?[0-9]{1,2})?"
"""What every engine casts to a double without an error."""


@cache
def _folds() -> dict[str, str]:
    """What becomes of each character past ASCII that has another case or form. There are none past these planes."""
    letters = map(chr, range(0x80, 0x20000))
    folded = ((letter, unicodedata.normalize("NFC", letter).casefold()) for letter in letters)
    return {letter: fold for letter, fold in folded if fold != letter and not letter.isspace()}


class Spellings:
    """A value that is not just a category is looked up by its key, and failing that by its number.

    Its key has no outer spaces and no letter case.
    """

    def __init__(self, categories: list[str], missing: list[str]) -> None:
        vocabulary = Vocabulary(categories)
        numbers = [number for text in categories if (number := _as_number(text)) is not None]
        keys = [loosely(text) for text in categories]
        keys += [key + ".0" for key in keys if WHOLE.fullmatch(key)]
        keys += [word for word, number in (("false", 0), ("true", 1)) if number in numbers]
        # The space keeps a key from matching exactly, which the values that lead to it do not.
        self.keys = {key: code for key in keys if (code := vocabulary.code(key + " ")) != UNSEEN}
        for code, text in enumerate(categories):
            if ISO_DATE.fullmatch(text) and len(text) in (10, 16):  # A timestamp as an engine spells it.
                self.keys.setdefault(text + " 00:00:00"[len(text) - 10 :], code)
        # Doubles would confuse long integers, which are left to their keys.
        doubles = [float(number) for number in numbers if abs(number) < FLOAT_EXACT or isinstance(number, float)]
        doubles += [float(np.float32(number)) for number in doubles if abs(number) < 1e38]
        self.numbers = {number: code for number in doubles if (code := vocabulary.code(f"{number:+}")) != UNSEEN}
        self.gaps = list(dict.fromkeys([*missing, *(text for text in BLANKS if text not in keys)]))
        """Without outer spaces."""
        marks = [text + ".0" for text in missing if NUMBER.fullmatch(text) and "." not in text]
        self.gaps += [text for text in marks if text not in categories]
        text = "\0".join(self.keys)
        alphabet = set(text)
        self.folds = {letter: fold for letter, fold in _folds().items() if fold[0] in alphabet and fold in text}
        """The characters past ASCII that turn into part of a key."""
        composed = (letter for letter in sorted({*alphabet, *self.folds}) if not letter.isascii())
        self.accents = {
            parts: letter.casefold()
            for letter in composed
            if len(parts := unicodedata.normalize("NFD", letter)) > 1 and unicodedata.is_normalized("NFC", letter)
        }
        """The same for letters whose accents are stored apart."""
