"""LoRA through 8-bit layers, against plain transformers and PEFT in float32."""

from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from test_cpu_weights import CPU, needs_bf16, needs_fbgemm, saved, uneven_model

from cotwise.models import hardware
from cotwise.trainers.finetune import load_for_training
from cotwise.trainers.lora import add_lora
from cotwise.trainers.settings import FinetuneSettings

pytestmark = needs_fbgemm


def loss_and_gradients(tuned):
    torch.manual_seed(0)
    adapter = [weight for weight in tuned.parameters() if weight.requires_grad]
    for weight in adapter:  # LoRA starts at zero, where half of its weights have no gradient
        torch.nn.init.normal_(weight, std=0.02)
    ids = torch.randint(5, 50, (2, 30))
    loss = tuned(input_ids=ids, labels=ids).loss
    return loss.item(), torch.autograd.grad(loss, adapter)


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.bfloat16, marks=needs_bf16)], ids=str)
@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("kind", hardware.FBGEMM_MODELS)
def test_each_gradient_is_close_to_the_exact_one(kind, stored, dtype, tmp_path):
    model = uneven_model(kind).to(stored)
    rounded = load_for_training(replace(saved(model, tmp_path), bits=8), dtype, CPU, sharded=False)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        loss, gradients = loss_and_gradients(add_lora(rounded, FinetuneSettings(rank=4, alpha=8, dropout=0)))
    plain = get_peft_model(model.float(), LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    exact_loss, exact = loss_and_gradients(plain)
    assert loss == pytest.approx(exact_loss, abs=0.02)
    errors = [((own - right).norm() / right.norm()).item() for own, right in zip(gradients, exact, strict=True)]
    assert 1e-3 < max(errors) < 0.15


def test_no_exact_copy_of_a_rounded_layer_is_held(tmp_path):
    source = replace(saved(uneven_model(), tmp_path), bits=8)
    layers = load_for_training(source, torch.float32, CPU, sharded=False).get_decoder().layers
    held = {part.weight.untyped_storage().nbytes() for part in layers.modules() if isinstance(part, torch.nn.Linear)}
    assert held == {4}
