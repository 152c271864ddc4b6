"""Where the values between kernels lie. Memory is used again at once, so it stays in the cache."""

from collections.abc import Mapping, Sequence

import torch

ALIGNMENT = 16


def places_in_scratch(
    used: Sequence[Mapping[int, torch.dtype]], sizes: Sequence[int]
) -> tuple[dict[int, int], dict[torch.dtype, int]]:
    """Each buffer's offset in its type's array, and those arrays' lengths.

    ``used`` has each kernel's buffers, with their types.
    """
    last_use = {buffer: time for time, buffers in enumerate(used) for buffer in buffers}
    places: dict[int, int] = {}
    lengths: dict[torch.dtype, int] = {}
    taken: dict[torch.dtype, list[tuple[int, int, int]]] = {}
    for time, buffers in enumerate(used):
        for buffer, dtype in (item for item in buffers.items() if item[0] not in places):
            size, place = -(-sizes[buffer] // ALIGNMENT) * ALIGNMENT, 0
            spans = taken[dtype] = sorted(one for one in taken.get(dtype, ()) if one[2] >= time)
            for start, stop, _ in spans:
                if start - place >= size:
                    break
                place = stop
            spans.append((place, place + size, last_use[buffer]))
            places[buffer], lengths[dtype] = place, max(lengths.get(dtype, 0), place + size)
    return places, lengths
