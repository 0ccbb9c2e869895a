"""Ollama's Modelfile for an exported model. Ollama reads no Jinja, so the chat template is given as a Go template."""

import json
import re

from ..data.chat.templates import SLOT
from ..data.chat.thoughts import THOUGHT_MARKS
from ..data.chat.tokens import Chat
from ..data.example import Message
from ..data.modes import LONG
from ..data.prompts import Prompt
from ..data.sampling import Sampling
from .bundle import Manifest

_ANY_SLOT = re.compile(SLOT.format(r"\d"))


def adds_bos(chat: Chat) -> bool:
    """Whether an engine should put a BOS token first: the tokenizer does so, and our prompts start with one."""
    bos = [chat.tokenizer.bos_token_id]
    return chat.tokenizer("")["input_ids"][:1] == bos and chat.prompt(Prompt.of("Why?"))[:1] == bos


def default_sampling(manifest: Manifest) -> Sampling:
    """An engine keeps one sampling for a model, which thinks unless it is told not to."""
    return manifest.modes[LONG].sampling_in(manifest.sampling)


def modelfile(chat: Chat, manifest: Manifest, weights: str = ".") -> str:
    """Return a Modelfile for the folder or GGUF file `weights`, which decodes as the trials did.

    Ollama's own defaults add a penalty, and cut long prompts in silence.
    """
    thinking = _go_template(chat, manifest.prompts.system, think=True)
    direct = _go_template(chat, manifest.prompts.system, think=False)
    template = direct
    if thinking != direct:
        template = "{{ if and .IsThinkSet (not .Think) }}" + direct + "{{ else }}" + thinking + "{{ end }}"
    template += _thought_declaration(chat)
    longest = max(mode.limit for mode in manifest.modes.values())
    sampling = default_sampling(manifest)
    parameters = {
        "repeat_penalty": 1,
        "temperature": sampling.temperature,
        "top_k": sampling.top_k or 0,
        "top_p": sampling.top_p or 1,
        "num_ctx": manifest.limits.prompt + longest,
    }
    lines = [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    return "\n".join([f"FROM {weights}", f'TEMPLATE """{template}"""', *lines]) + "\n"


def _thought_declaration(chat: Chat) -> str:
    """Return a block that renders nothing, from which Ollama learns a thought's tags. Else it refuses `think`."""
    for opening, closing in THOUGHT_MARKS:
        if chat.thought and chat.thought.closing.strip() == closing:
            tagged = opening + "{{ .Thinking }}" + closing
            return "{{ range .Messages }}{{ if false }}" + tagged + "{{ end }}{{ end }}"
    return ""


def _go_template(chat: Chat, system: str | None, *, think: bool) -> str:
    """Put between messages what the chat template does. A last message of the assistant's is left open."""
    bare_start, _ = _between(chat, ["user"], think, system)
    start, after_system, after_user, after_reply, end = _between(chat, ["system", "user", "assistant", "user"], think)
    return (
        "{{ range $i, $_ := .Messages }}{{ $left := len (slice $.Messages $i) }}"
        f'{{{{ if eq $i 0 }}}}{{{{ if eq .Role "system" }}}}{start}{{{{ else }}}}{bare_start}{{{{ end }}}}{{{{ end }}}}'
        "{{ .Content }}"
        f'{{{{ if eq .Role "system" }}}}{after_system}'
        f'{{{{ else if eq .Role "assistant" }}}}{{{{ if gt $left 1 }}}}{after_reply}{{{{ end }}}}'
        f"{{{{ else if gt $left 2 }}}}{after_user}{{{{ else }}}}{end}{{{{ end }}}}"
        "{{ end }}"
    )


def _between(chat: Chat, roles: list[str], think: bool, system: str | None = None) -> list[str]:
    """Return the text before, between and after messages of these roles, each as a constant of a Go template."""
    messages = tuple(Message(role, SLOT.format(number)) for number, role in enumerate(roles))  # type: ignore[arg-type]
    if system:
        messages = (Message("system", system), *messages)
    text = chat.rendered(Prompt(messages, think))
    if adds_bos(chat):  # Ollama then adds it
        text = text.removeprefix(chat.tokenizer.bos_token)
    return ["{{ " + json.dumps(piece, ensure_ascii=False) + " }}" for piece in _ANY_SLOT.split(text)]
