"""Notice when live questions are routed, or left unanswered, at other rates than calibration's were."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from pydantic import NonNegativeInt

from ..data.trials import Reply, final_reply
from ..settings import Settings

_COVERAGE = 0.999  # of each range. A server checks many windows, so 95% would cry wolf
_FEWEST = 20  # answers that say anything about a rate
Ending = tuple[str, bool]  # a question's last mode, and whether an answer could be read


def ending_of(path: Mapping[str, Reply]) -> Ending:
    mode, reply = final_reply(path)
    return mode, reply.answer is not None


class Rates(Settings):
    """How some questions ended."""

    routes: dict[str, NonNegativeInt]  # by their last mode
    unreadable: NonNegativeInt

    @classmethod
    def of(cls, endings: Collection[Ending]) -> "Rates":
        return cls(routes=Counter(mode for mode, _ in endings), unreadable=sum(not read for _, read in endings))

    @property
    def total(self) -> int:
        return sum(self.routes.values())


def drift(calibration: Rates | None, endings: Iterable[Ending]) -> list[str]:
    """A sentence for each live rate that is outside calibration's range."""
    from scipy.stats import betabinom

    live = Rates.of(list(endings))
    if calibration is None or live.total < _FEWEST:
        return []
    counts = {"have no readable answer": (calibration.unreadable, live.unreadable)}
    for mode in sorted({*calibration.routes, *live.routes}):
        counts[f"end in the {mode} mode"] = calibration.routes.get(mode, 0), live.routes.get(mode, 0)
    sentences = []
    for event, (before, now) in counts.items():
        # The count that so many more questions would give, from Jeffreys' posterior for calibration's rate.
        low, high = betabinom.interval(_COVERAGE, live.total, before + 0.5, calibration.total - before + 0.5)
        if not low <= now <= high:
            sentences.append(
                f"{now / live.total:.0%} of {live.total:,} questions {event}, where calibration suggests "
                f"{low / live.total:.0%} to {high / live.total:.0%}."
            )
    return sentences


def drift_warning(sentences: Iterable[str]) -> str:
    advice = "Label some, and check with `cotwise eval bundle=FOLDER router=bundle data.test=FILE`."
    return " ".join(("These questions differ from those that the router was fitted on.", *sentences, advice))
