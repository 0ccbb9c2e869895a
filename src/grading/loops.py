"""Tell a reply that only repeats itself from one that is still at work."""

_LEAST_REPEATS = 4
_LEAST_CHARACTERS = 800  # of the repeats together, so that a rule of dashes or a recurring decimal is no loop
_LONGEST_PASSAGE = 20_000  # characters. Fewer than four longer ones fit in a thought's usual limit
_ANCHOR = 32  # the closing characters whose earlier places give the lengths to try

LOOP_WINDOW = _LEAST_REPEATS * _LONGEST_PASSAGE  # the closing characters that `loops` reads


def loops(text: str) -> bool:
    """Return whether the text ends in one passage that is written over and over, word for word.

    It may break off anywhere in the passage. A loop that the text has since left does not count.
    """
    tail = text[-LOOP_WINDOW:]
    anchor = tail[-_ANCHOR:]
    start = len(tail) - _ANCHOR
    place = start
    while (place := tail.rfind(anchor, 0, place + _ANCHOR - 1)) >= 0:
        period = start - place
        span = max(_LEAST_REPEATS * period, _LEAST_CHARACTERS)
        if span > len(tail):
            return False
        repeats = tail[-span:]
        if repeats[period:] == repeats[:-period]:
            return True
    return False
