"""Count the bytes that PyTorch allocates on the CPU, within its kernels too."""

from itertools import accumulate

import torch


def peak_bytes(work):
    """The most that `work` holds at once, of what it allocates in this thread."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        work()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
