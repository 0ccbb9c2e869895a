"""Read and check everything that a run needs, before any long work."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..data.chat import Chat
from ..data.images import ImageStore, check_images
from ..data.sources import SPLITS, load_splits
from ..data.splits import EVALUATION_SHARE, Splits
from ..data.trees import Tree
from ..data.trials import Trial, assign_splits, read_trials
from ..data.truncation import ContextTruncator
from ..distill.export import with_kept_chains
from ..distill.reading import spelt_out
from ..errors import InputError
from ..models.reference import ModelRef, context_window, find_model, with_vision
from ..serve.bundle import trained_on
from ..storage import digest, files_digest
from .chain_checks import check_chains
from .config import Config, trials_of


@dataclass
class Inputs:
    splits: Splits = field(default_factory=Splits)
    source: ModelRef | None = None  # None for a server or a trials file
    chat: Chat | None = None
    teacher: ModelRef | None = None  # None for a server too
    encoder: ModelRef | None = None  # CSBert's, where chains are ranked
    topic_encoder: ModelRef | None = None  # where topics are fitted
    train: list[Tree] = field(default_factory=list)
    validation: list[Tree] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)  # of a trials file
    voters: dict[str, ModelRef | list[Trial]] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)  # the identities of what the model was trained on before
    contents: list[object] = field(default_factory=list)  # hashes of all of it

    def counts(self) -> dict[str, int]:
        sizes = Counter(trial.split for trial in self.trials) or {
            name: len(getattr(self.splits, name)) for name in SPLITS
        }
        return {f"{name} rows": sizes[name] for name in SPLITS if sizes[name]} | dict(+self.splits.counts)


def gather(config: Config) -> Inputs:
    inputs = Inputs()
    share = config.data.calibration_share or EVALUATION_SHARE
    if config.trials:
        inputs.trials = assign_splits(
            read_trials(config.trials.expanduser()), share, config.data.seed, inputs.splits.counts
        )
        inputs.contents.append(files_digest([config.trials.expanduser()]))
    else:
        inputs.seen = trained_on(config.model.adapter or config.model.name)
        _read_questions(inputs, config)
        inputs.contents += [
            inputs.source and inputs.source.identity,
            *(digest(getattr(inputs.splits, s)) for s in SPLITS),
        ]
    for name in config.voters:
        if path := trials_of(name):
            inputs.voters[name] = assign_splits(read_trials(path), share, config.data.seed, Counter())
            inputs.contents.append(files_digest([path]))
        else:
            inputs.voters[name] = source = with_vision(
                find_model(name), any(e.image for e in inputs.splits.test), "voters"
            )
            inputs.contents.append(source.identity)
    return inputs


def _read_questions(inputs: Inputs, config: Config) -> None:
    model, limits = config.model, config.limits
    image_store = ImageStore(limits.image, config.cache_dir.expanduser().resolve() / "images")
    training = config.trains or config.only_filters
    inputs.splits = splits = load_splits(
        config.data, training, config.graded, inputs.seen, config.distills, image_store
    )
    if config.data.rationales and config.trains:
        splits.train = with_kept_chains(splits.train, config.data.rationales.expanduser(), splits.counts)
    pictures = {example.image for name in SPLITS for example in getattr(splits, name) if example.image}
    if config.distills:
        _prepare_distillation(inputs, config, bool(pictures))
    truncator = ContextTruncator([], limits.prompt, limits.long)
    if not (model.base_url or config.only_filters):
        inputs.source = model.source(bool(pictures), "model")
        inputs.chat = inputs.source.chat()
        truncator = replace(truncator, chat=inputs.chat, window=context_window(inputs.source.config()))
    check_images(pictures)
    _fit_prompts(splits, config, truncator)
    if inputs.chat:
        _check_short_limit(inputs, inputs.chat, config)


def _prepare_distillation(inputs: Inputs, config: Config, images: bool) -> None:
    recipe, teacher = config.distill.recipe, config.teacher
    check_chains(inputs.splits, config)
    if teacher.name and not teacher.base_url:
        inputs.teacher = teacher.source(images, "teacher")
    if recipe.keeps == "ranked":
        inputs.encoder = find_model(config.csbert.encoder)
    if recipe.guided and config.topics.count:
        inputs.topic_encoder = find_model(config.topics.encoder)
    models = (inputs.teacher, inputs.encoder, inputs.topic_encoder)
    given = [digest(rows) for rows in inputs.splits.given.values()]
    inputs.contents += [*(source and source.identity for source in models), digest(given)]


def _fit_prompts(splits: Splits, config: Config, truncator: ContextTruncator) -> None:
    limit = min(truncator.limit, truncator.window - 1)
    for name in SPLITS:
        examples = getattr(splits, name)
        modes: Sequence[str] = ("short", "long") if name == "train" else config.modes
        kept = list(
            filter(
                None,
                (replace(truncator, modes=[config.all_modes[m] for m in modes]).fit(example) for example in examples),
            )
        )
        if examples and not kept:
            smaller = ", lower limits.image" * bool(examples[0].image)
            raise InputError(
                f"Every {name} prompt is longer than {limit} tokens. Raise limits.prompt{smaller}, or shorten them."
            )
        splits.counts[f"{name} rows dropped: prompt longer than {limit} tokens"] = len(examples) - len(kept)
        splits.counts[f"{name} rows whose context was shortened to fit"] = sum(e.shown is not None for e in kept)
        setattr(splits, name, kept)


def _check_short_limit(inputs: Inputs, chat: Chat, config: Config) -> None:
    splits, limits = inputs.splits, config.limits
    graded = [example for example in splits.test if config.graded and example.answers]
    wordy = [e for e in graded if len(chat.reply(spelt_out(e, min(e.answers, key=len)))) > limits.short]
    if len(wordy) > len(splits.test) / 2:
        raise InputError(
            f"Most answers are longer than limits.short={limits.short} tokens, such as {wordy[0].answers[0][:60]!r}. "
            "Put only the final answer in `answer` and the steps in `rationale`, or raise the limit."
        )
