"""Numbers in words. The vocabulary comes from text2num, cn2an and the Unicode locale data in Babel."""

import re
from contextlib import suppress
from functools import cache

from babel import Locale
from text_to_num import alpha2digit, text2num

_SPELT_LANGUAGES = ("de", "fr", "es", "pt", "it", "nl")
_SCALE_LANGUAGES = ("ko", "ja", "zh_Hant", "zh", "hi", "vi", "id", "tr", "pl", "ru", *_SPELT_LANGUAGES, "en")
_UNLISTED_SCALES = {"hundred": 100, "百": 100, "千": 1000, "lakh": 10**5, "crore": 10**7, "mio": 10**6, "bn": 10**9}
_NEXT_WORD = re.compile(r" ?(?:([百千万萬亿億兆천만억조])(?![米克瓦卡])|([^\s\d.,;:!?()*]+))")  # 千米 is a kilometre
_CHINESE = re.compile(r"([负零一二两三四五六七八九十百千万亿点]+)[^\W分之半几多]{0,2}")
_NO_COUNT = re.compile(r"\b(?:no|the|this|that|which|each|any|every) one\b|\bone (?:of|another|must|can|would)\b")
_MAX_WORDS = 12


def in_digits(text: str) -> str | None:
    """A short answer with its number words as digits, or None if it has none."""
    text = text.strip(" .!*\u3002").lower()
    if len(text.split()) > _MAX_WORDS or _NO_COUNT.search(text):
        return None
    if (english := english_in_digits(text)) != text:
        return english
    if chinese := _CHINESE.fullmatch(text):
        import cn2an  # slow to load

        with suppress(ValueError, KeyError):
            return str(cn2an.cn2an(chinese[1], "smart"))
    if text != "once":  # eleven, in Spanish
        for language in _SPELT_LANGUAGES:  # only a whole answer, as many of their number words are English words too
            with suppress(ValueError):
                return str(text2num(text, language))
    return None


def english_in_digits(text: str) -> str:
    return str(alpha2digit(text.encode(errors="replace").decode(), "en", 0))


def scale_at(text: str, start: int) -> tuple[int, int]:
    """What the words at `start` multiply a number by, as "hundred thousand" does, and where they end."""
    scale = 1
    for _ in range(3):
        word = _NEXT_WORD.match(text, start)
        factor = _scales().get((word[1] or word[2]).lower()) if word else None
        if not word or not factor:
            break
        scale, start = scale * factor, word.end()
    return scale, start


@cache
def _scales() -> dict[str, int]:
    """Where languages disagree, as on "billion", the last of them holds."""
    scales = dict(_UNLISTED_SCALES)
    for language in _SCALE_LANGUAGES:
        for patterns in Locale.parse(language).compact_decimal_formats["long"].values():
            for size, pattern in patterns.items():
                if word := re.fullmatch(r"0\s?([^0\s]+)", pattern.pattern):
                    scales[word[1].lower()] = int(size)
    plurals = {f"{word}s": scales[word] for word in ("million", "billion", "trillion", "lakh", "crore")}
    return scales | plurals
