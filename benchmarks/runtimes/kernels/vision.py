"""PyTorch's spellings of the kernels of object detection."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.runtimes.base import Spellings
from benchmarks.runtimes.kernels.inductor import eager_and_compiled


def roi_align(x: Tensor, rois: Tensor, bins: int, _bins_across: int, scale: float, ratio: int) -> Spellings:
    """For one square image, and square results."""
    boxes, count, samples, half = rois[:, 1:].contiguous(), len(rois), bins * ratio, x.shape[-1] / 2

    def pool() -> Tensor:
        steps, box = (torch.arange(samples, device=x.device) + 0.5) / samples, boxes * scale
        across, down = ((box[:, i, None] + steps * (box[:, i + 2] - box[:, i])[:, None]) / half - 1 for i in (0, 1))
        shape = count, samples, samples
        grid = torch.stack([across[:, None].expand(shape), down[:, :, None].expand(shape)], -1)
        sampled = functional.grid_sample(x.expand(count, -1, -1, -1), grid, padding_mode="border", align_corners=False)
        return functional.avg_pool2d(sampled, ratio)

    return eager_and_compiled(pool)


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Spellings:
    def suppress() -> Tensor:
        order = scores.argsort(descending=True)
        box = boxes[order]
        area = (box[:, 2:] - box[:, :2]).prod(1)
        overlap, height = (
            (torch.minimum(box[:, None, i + 2], box[:, i + 2]) - torch.maximum(box[:, None, i], box[:, i])).clamp_(
                min=0
            )
            for i in (0, 1)
        )
        overlap *= height
        hits = (overlap / (area[:, None] + area - overlap) > threshold).triu_(1).cpu().numpy()
        dead = np.zeros(len(box), bool)
        for i in range(len(box)):
            if not dead[i]:
                dead |= hits[i]
        return order[torch.from_numpy(~dead)]

    yield "eager, swept in NumPy", suppress


nms_bits = nms
