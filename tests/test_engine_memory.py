"""The cache's slots, the batch's capacity, and the machine's limits."""

import platform

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import make_model
from transformers import AutoConfig

from cotwise.errors import InputError
from cotwise.generation.local.capacity import plan_capacity
from cotwise.generation.local.kv_cache import Extent, KVCache
from cotwise.generation.local.settings import GenerationSettings
from cotwise.models import hardware
from cotwise.models.fit import require_fit
from cotwise.models.hardware import release_memory

CPU = torch.device("cpu")
SMOLLM2_1_7B = AutoConfig.for_model(
    "llama", hidden_size=2048, intermediate_size=8192, num_hidden_layers=24, vocab_size=49152, tie_word_embeddings=True
)
TINY = make_model().config


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 14)), min_size=20, max_size=50))
def test_extents_keep_their_contents_however_they_move(changes):
    cache, extents = KVCache(TINY, torch.float32, CPU), [Extent() for _ in range(6)]
    cache.grow(40)
    for index, size in changes:
        extent = extents[index]
        if size <= extent.size:
            cache.release(extent)
        elif size - extent.size <= cache.free:
            cache.resize(extent, size)
            for offset in range(extent.filled, size - 1):
                cache.states[:, :, :, extent.start + offset] = 100 * index + offset
            extent.filled = size - 1
        assert cache.free == 40 - sum(one.size for one in extents)
        for owner, one in enumerate(extents):
            held = cache.states[1, 1, 1, one.start : one.start + one.filled, 0]
            assert held.tolist() == [100 * owner + offset for offset in range(one.filled)]


@pytest.mark.parametrize(("free", "cap", "most"), [(20e9, None, 6e9), (3.5e9, None, 2.5e9), (20e9, 1, 1e9)])
def test_the_cache_takes_most_of_what_it_may_and_no_more(free, cap, most):
    capacity = plan_capacity(SMOLLM2_1_7B, torch.float32, "cpu", free, GenerationSettings(memory_gb=cap))
    assert 0.7 * most < capacity.slots * 393_216 < most  # 24 layers of 2048 keys and 2048 values


def test_the_settings_cap_the_batch():
    chosen = GenerationSettings(batch_size=5, batch_tokens=700)
    capacity = plan_capacity(SMOLLM2_1_7B, torch.bfloat16, "cuda", 70e9, chosen)
    assert capacity.rows == 5
    assert capacity.slots == 700


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "key"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_an_enclosing_cgroup_holds(line, folder, limit_file, key, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"3:cpuset:/\n{line}\n")
    for group, limit in ((tmp_path / folder, "5000000"), (tmp_path / folder / "step", "max")):
        group.mkdir(parents=True)
        (group / limit_file).write_text(limit + "\n")
        (group / "memory.stat").write_text(f"{key} 2000000\nfile 2500000\n")
    monkeypatch.setattr(hardware, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(hardware, "_CGROUPS", tmp_path)
    assert hardware.memory_of(CPU) == 5_000_000
    assert hardware.free_memory(CPU) == 3_000_000


def test_the_limit_of_a_slurm_job_holds(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "50")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert hardware.memory_of(CPU) == 100 << 20
    assert hardware.free_memory(CPU) < 100 << 20


def test_half_weights_fit_where_float32_would_not():
    require_fit(SMOLLM2_1_7B, precision="32-true", memory=6 * 10**9, half_weights=True)
    with pytest.raises(InputError, match=r"6\.8 GB"):
        require_fit(SMOLLM2_1_7B, precision="32-true", memory=6 * 10**9)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is asked to return its pages")
def test_freed_tensors_go_back_to_the_system_though_some_between_them_live_on():
    tensors = [torch.ones(16_000) for _ in range(4_000)]  # 256 MB, each too small for a mapping of its own
    kept = tensors[::50]
    before = psutil.Process().memory_info().rss
    del tensors
    release_memory()
    assert before - psutil.Process().memory_info().rss > 200e6
    assert all(tensor.all() for tensor in kept)
