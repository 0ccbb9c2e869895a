"""Models as the engine lays them out on a CPU, against plain transformers."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from scipy.linalg import hadamard
from test_local_generation import ENDLESS, REQUESTS, all_logprobs, by_hand, check
from tiny import make_model, make_tokenizer

from cotwise.errors import InputError
from cotwise.generation.base import complete
from cotwise.generation.local.capacity import Capacity
from cotwise.generation.local.cpu_products import int8_product
from cotwise.generation.local.fused_layers import FUSED
from cotwise.generation.local.generator import LocalGenerator
from cotwise.generation.local.loading import load_for_generation
from cotwise.models import hardware
from cotwise.models.architectures import SHARE_PREFIXES
from cotwise.models.reference import find_model
from cotwise.models.weights import load_model

CPU = torch.device("cpu")
needs_fbgemm = pytest.mark.skipif(not hardware.has_fbgemm(), reason="This CPU has no FBGEMM")
needs_bf16 = pytest.mark.skipif(not hardware.onednn_computes_in(torch.bfloat16), reason="This CPU has no bf16")


@pytest.fixture(params=[torch.float32, pytest.param(torch.bfloat16, marks=needs_bf16)], ids=str)
def int8(request):
    return partial(int8_product, dtype=request.param)


@torch.no_grad()
def uneven_model(kind="llama", **changes):
    """Its biases are not all 0 and its norms are not all 1, so that their order matters."""
    model = make_model(kind, **changes)
    for name, weight in model.named_parameters():
        if "bias" in name or "norm" in name:
            weight.add_(0.3 * torch.randn_like(weight))
    return model


def saved(model, folder):
    model.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return find_model(str(folder))


def replies_of(model, requests=REQUESTS):
    return complete(LocalGenerator(model, ENDLESS, capacity=Capacity(4, 80, 1000, free_tokens=6)), requests)


def check_against(laid_out, plain):
    check(replies_of(laid_out), [by_hand(plain, request, ENDLESS) for request in REQUESTS])


def first_logprobs(model):
    return [all_logprobs(reply)[0] for reply in replies_of(model, [replace(one, max_tokens=1) for one in REQUESTS])]


@pytest.mark.parametrize("kind", SHARE_PREFIXES)
def test_float32_weights_give_the_replies_of_transformers(kind, tmp_path):
    model = uneven_model(kind)
    check_against(load_for_generation(saved(model, tmp_path), "32-true", CPU), model)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("mistral", {"sliding_window": 6}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
        ("smollm3", {"no_rope_layers": [1, 0]}),
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("llama", {"hidden_act": "gelu"}),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}}),
    ],
)
def test_fused_layers_follow_the_config(kind, changes, tmp_path):
    model = uneven_model(kind, **changes)
    check_against(load_for_generation(saved(model, tmp_path), "32-true", CPU), model)


@pytest.mark.parametrize("kind", FUSED)
def test_fused_layers_compute_in_bfloat16_too(kind, tmp_path):
    source = saved(uneven_model(kind).bfloat16(), tmp_path)
    fused = load_for_generation(source, "bf16-mixed", CPU)
    assert fused.dtype == torch.bfloat16
    assert first_logprobs(fused) == pytest.approx(first_logprobs(load_model(source, torch.float32, CPU)), abs=0.15)


@needs_fbgemm
@torch.no_grad()
@pytest.mark.parametrize("kind", hardware.FBGEMM_MODELS)
def test_weights_kept_in_16_bits_give_the_replies_of_float32(kind, tmp_path):
    model = uneven_model(kind, tie_word_embeddings=kind == "llama")
    model.model.layers[0].mlp.down_proj.weight.mul_(1e6)  # beyond float16's range, and then far below it
    model.model.layers[0].post_attention_layernorm.weight.mul_(1e-3)
    source = saved(model.bfloat16(), tmp_path)
    compact = load_for_generation(source, "32-true", CPU)
    assert compact.lm_head.weight.untyped_storage().nbytes() == 4
    check_against(compact, load_model(source, torch.float32, CPU))


def test_float32_weights_are_not_rounded_because_their_config_says_bfloat16(tmp_path):
    model = make_model()
    source = saved(model, tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"float32"', '"bfloat16"'))
    assert source.config().dtype == torch.bfloat16
    check_against(load_for_generation(source, "32-true", CPU), model)


def relative_error(found, expected):
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()


@needs_fbgemm
@pytest.mark.parametrize("width", [256, 96, 33])
def test_int8_is_close_to_the_exact_product(int8, width):
    torch.manual_seed(0)
    weight = torch.randn(200, width)
    bias = torch.randn(200)
    inputs = torch.randn(7, width) * torch.logspace(-3, 3, 7)[:, None]
    inputs[0] = 0
    assert relative_error(int8(weight, bias)(inputs), inputs @ weight.T + bias) < 0.02


@needs_fbgemm
def test_one_huge_input_does_not_round_the_others_away(int8):
    torch.manual_seed(0)
    weight = torch.randn(200, 256)
    weight[:, 3] = 0
    inputs = torch.randn(7, 256)
    inputs[:, 3] = 40  # without the rotation, the error is 0.1
    assert relative_error(int8(weight, None)(inputs), inputs @ weight.T) < 0.075


@needs_fbgemm
def test_the_largest_int8_products_do_not_overflow(int8):
    even = torch.tensor(hadamard(64)[:1]).float() @ torch.tensor(hadamard(64)).float()  # all equal, once rotated
    weight = torch.cat([even, -even])
    assert relative_error(int8(weight, None)(even), even @ weight.T) < 0.02


@needs_fbgemm
def test_an_int8_row_does_not_depend_on_its_batch(int8):
    torch.manual_seed(0)
    product = int8(torch.randn(50, 128), None)
    inputs = torch.randn(70, 128) * torch.logspace(-2, 2, 70)[:, None]
    torch.testing.assert_close(torch.cat([product(row[None]) for row in inputs]), product(inputs))


@needs_fbgemm
@pytest.mark.parametrize("kind", hardware.FBGEMM_MODELS)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_an_int8_model_is_close_to_the_exact_one(kind, precision, tmp_path):
    model = uneven_model(kind)
    rounded = first_logprobs(load_for_generation(replace(saved(model, tmp_path), bits=8), precision, CPU))
    assert rounded == pytest.approx(first_logprobs(model), abs=0.15)
    assert rounded != pytest.approx(first_logprobs(model), abs=1e-4)


def test_int8_is_refused_where_it_cannot_run():
    with pytest.raises(InputError, match=r"teacher\.bits=8 runs on an x86 CPU"):
        hardware.require_int8(make_model().config, torch.device("cuda"), "teacher")
    with pytest.raises(InputError, match=r"model\.bits=8"):
        hardware.require_int8(make_model("lfm2").config, CPU)
