"""Get each question's chains: the user's own, a teacher's, or the student's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..data.chains import Chain
from ..data.example import Example
from ..data.splits import sample
from ..data.trials import Reply
from ..distill.reading import read_chain
from ..distill.teacher import Key, Teacher, chain_prompt, curate
from ..generation.base import Generator, Request
from ..models.reference import ModelRef
from ..storage import digest
from .config import Config
from .generators import cached_generator
from .inputs import Inputs
from .runner import Runner


@dataclass(frozen=True)
class _Shared:
    """Each rank generates its share into the reply cache, and then all read all of it from there."""

    runner: Runner
    cached: Generator
    identity: object
    alone: bool  # one rank calls a server, so that its limits on concurrency and spending hold for the job

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        ranks = self.runner.ranks

        def work(_: object) -> None:
            for _ in self.cached.generate(requests if self.alone else requests[ranks.rank :: ranks.size]):
                pass

        if ranks.size > 1 and requests:
            self.runner.run("shared", (self.identity, list(map(digest, requests))), work, self.alone)
        return self.cached.generate(requests)


def teacher_of(runner: Runner, config: Config, source: ModelRef | None, is_student: bool = False) -> Teacher:
    """Without a source it is the configured server's model. Nothing is loaded or called until a reply is missing."""
    cached, identity = cached_generator(runner, config, source, config.teacher, section="teacher")
    cached.expect("the student's chains" if is_student else "teacher replies")
    generator = _Shared(runner, cached, identity, alone=not source)
    teacher = Teacher(generator, config.distill, config.limits.long if is_student else config.teacher.max_tokens)
    return replace(teacher, size=source.chat().size) if source else teacher


def given_chains(inputs: Inputs, questions: Sequence[Example]) -> list[Chain]:
    return [
        read_chain(question, row.rationale or "", number, row)
        for question in questions
        for number, row in enumerate(inputs.splits.chain_rows(question))
    ]


def unchained(inputs: Inputs, questions: Sequence[Example]) -> list[Example]:
    """Those that a teacher has to reason about."""
    return [question for question in questions if not inputs.splits.chain_rows(question)]


def gather_chains(
    config: Config, inputs: Inputs, teacher: Teacher | None, descriptions: Mapping[Key, str]
) -> list[Chain]:
    """The train questions' chains, as the method writes and edits them."""
    settings, recipe, questions = config.distill, config.distill.recipe, inputs.splits.train
    doubts: dict[Key, list[float]] = {}
    chains = [chain for chain in given_chains(inputs, questions) if not (recipe.single and chain.sample)]
    if teacher:
        asked = [(e, chain_prompt(settings, e, descriptions.get(e.key))) for e in unchained(inputs, questions)]
        chains += teacher.write(asked, settings.written, doubts if recipe.edit == "curate" else None)
        if recipe.edit == "revise":
            chains = teacher.revise(chains)
    return curate(chains, doubts) if recipe.edit == "curate" else chains


def compared(config: Config, test: list[Example]) -> list[Example]:
    """The test questions on which the student's chains are compared with the teacher's."""
    return sample(test, config.distill.references if config.distill.recipe.writer else 0, config.data.seed)


def held_out_chains(
    config: Config, inputs: Inputs, teacher: Teacher | None, questions: Sequence[Example], samples: int
) -> list[Chain]:
    """Plain ones, so that every method is measured against the same."""
    asked = [(question, chain_prompt(config.distill, question)) for question in unchained(inputs, questions)]
    return given_chains(inputs, questions) + (teacher.write(asked, samples) if teacher else [])
