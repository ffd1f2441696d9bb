"""The columns that a node of a random forest considers. They depend on its path from the root alone."""

import numpy as np

from tallyml.base.hashing import scramble
from tallyml.base.jit import as_int, inline, step
from tallyml.base.struct import I32, Struct

_scramble = inline(scramble)


class Deck(Struct):
    size: int
    cards: I32  # 0, 1, 2, ... between deals.
    swapped_with: I32
    hand: I32


def new_deck(size: int) -> Deck:
    deck = Deck(size=size, cards=np.arange(size))
    deck.enlarge(size, "swapped_with", "hand")
    return deck


@step
def mix(seed: int, number: int) -> int:
    """A new seed, of 62 bits. A child's is that of its parent mixed with its branch."""
    return as_int(_scramble(_scramble(np.uint64(seed)) ^ np.uint64(number)) >> np.uint64(2))


@step
def deal(deck: Deck, seed: int, dealt: int, size: int) -> int:
    """Put the next columns of a node's shuffle in `hand`, after the `dealt` ones. Returns how many they are."""
    cards, end = deck.cards, min(dealt + size, deck.size)
    for i in range(end):
        j = deck.swapped_with[i] = i + mix(seed, 2**32 + i) % (deck.size - i)
        cards[i], cards[j] = cards[j], cards[i]
    for i in range(end - 1, -1, -1):
        if i >= dealt:
            deck.hand[i - dealt] = cards[i]
        j = deck.swapped_with[i]
        cards[i], cards[j] = cards[j], cards[i]
    return end - dealt
