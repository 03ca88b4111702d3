"""The communicator's fused norm with dynamic scales."""

from functools import partial

import pytest
import torch

from communicators import EPSILON, assert_rounded, communicator, norm_case
from samples import assert_same
from symmetric import on_ranks

pytestmark = on_ranks


def assert_quantized(values, scales, norm, quantization):
    """`scales` is a plain matrix."""
    norm, scales = norm.flatten(0, -2), scales.cpu().double()
    groups = norm.unflatten(1, (scales.size(1), -1))
    largest = groups.abs().amax(2)
    scaled = (groups / scales.unsqueeze(2)).flatten(1)
    if quantization == "nvfp4":
        assert values.dtype == torch.float4_e2m1fn_x2
        assert_rounded(scales.to(torch.float8_e4m3fn), largest / 6)
        pairs = values.view(torch.uint8).cpu().flatten(0, -2)
        codes = torch.stack([pairs & 15, pairs >> 4], 2).flatten(1)
        numbers = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        numbers = torch.cat([numbers, -numbers])
        least_error = (scaled.unsqueeze(2) - numbers).abs().amin(2)
        assert ((scaled - numbers[codes.long()]).abs() <= least_error + 1e-4).all()
    else:
        exact = largest / 448
        wanted = exact.log2().ceil().exp2() if quantization.endswith("pow2") else exact
        torch.testing.assert_close(scales, wanted, rtol=2e-5, atol=0)
        assert_rounded(values.flatten(0, -2), scaled)


@pytest.mark.parametrize(
    ("quantization", "columns"), [("fp8_per_token", 1), ("fp8_per_128", 3), ("fp8_per_128_pow2", 3)]
)
def test_dynamic_fp8(device, quantization, columns):
    operands, new_residual, norm = norm_case((2, 3, 384), torch.bfloat16, device)
    for options, strides in [
        ({}, (columns, 1)),
        ({"scale_layout": "column_major"}, (1, 6)),
        ({"scale_layout": "column_major", "column_alignment": 4}, (1, 8)),
    ]:
        residual, values, scales = communicator(device).all_reduce_rms_norm_quantized(
            *operands, EPSILON, quantization, **options
        )
        assert_same(residual, new_residual)
        assert (values.shape, scales.shape, scales.stride()) == (norm.shape, (6, columns), strides)
        assert_quantized(values, scales, norm, quantization)


def test_nvfp4(device):
    operands, new_residual, norm = norm_case((131, 208), torch.bfloat16, device)
    call = partial(communicator(device).all_reduce_rms_norm_quantized, *operands, EPSILON, "nvfp4")
    scale = torch.tensor(0.125, device=device)
    residual, values, scales = call(scale=scale)
    assert_same(residual, new_residual)
    assert_quantized(values, scales, norm / 0.125, "nvfp4")

    _, _, swizzled = call(scale=scale, scale_layout="swizzled")
    assert swizzled.shape == (256, 16)
    padded = torch.nn.functional.pad(scales.view(torch.uint8).cpu(), (0, 3, 0, 125))
    tiles = padded.view(2, 4, 32, 4, 4).permute(0, 3, 2, 1, 4)
    assert_same(swizzled.view(torch.uint8).flatten(), tiles.flatten())


def test_scaled_mm_takes_the_scales_of_tokens(device):
    operands, _, norm = norm_case((16, 256), torch.bfloat16, device)
    _, values, scales = communicator(device).all_reduce_rms_norm_quantized(
        *operands, EPSILON, "fp8_per_token"
    )
    identity = torch.eye(256, device=device).to(values.dtype).t()
    ones = torch.ones(1, 256, device=device)
    product = torch._scaled_mm(values, identity, scales, ones, out_dtype=torch.bfloat16)
    torch.testing.assert_close(product.cpu().double(), norm, rtol=0.07, atol=1e-3)


@pytest.mark.parametrize(
    ("quantization", "layout"),
    [("fp8_per_token", "row_major"), ("fp8_per_128", "column_major"), ("nvfp4", "swizzled")],
)
def test_compiled_quantization(device, quantization, layout):
    reducer = communicator(device)

    def layer(*operands):
        return reducer.all_reduce_rms_norm_quantized(
            *operands, EPSILON, quantization, scale_layout=layout, column_alignment=4
        )

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for tokens in (3, 130):
        operands, _, _ = norm_case((tokens, 272), torch.bfloat16, device, key=tokens)
        for actual, eager in zip(compiled(*operands), layer(*operands), strict=True):
            assert (actual.dtype, actual.stride()) == (eager.dtype, eager.stride())
            bits = torch.uint8 if actual.element_size() == 1 else actual.dtype
            assert torch.equal(actual.view(bits), eager.view(bits))
