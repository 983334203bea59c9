"""A matrix product in which row i uses the matrix idx[i], with its weight gradient accumulated by
cuhash's atomics header in float16 and bfloat16. Needs a GPU and PyTorch."""

import functools
from pathlib import Path

import torch
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, Stream, launch

import cuhash

HALF_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16"}


@functools.cache
def gradient_kernel(dtype, gpu):
    options = ProgramOptions(
        arch=f"sm_{Device(gpu).arch}",
        std="c++17",
        include_path=cuhash.get_include(),
        define_macro=f"HALF={HALF_TYPES[dtype]}",
    )
    source = Path(__file__).with_suffix(".cu").read_text()
    return Program(source, "c++", options).compile("cubin").get_kernel("weight_gradient")


class GatheredMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, idx):
        ctx.save_for_backward(x, w, idx)
        return torch.einsum("ik,ikn->in", x, w[idx])

    @staticmethod
    def backward(ctx, dy):
        x, w, idx = ctx.saved_tensors
        # Torch reads a negative index from the end, and the kernel would not.
        tensors = [t.contiguous() for t in (x, dy, idx.long() % len(w), w.new_zeros(w.shape))]
        Device(w.device.index).set_current()  # autograd calls this on a thread of its own
        launch(
            Stream.from_handle(torch.cuda.current_stream().cuda_stream),
            LaunchConfig(grid=len(x), block=256),
            gradient_kernel(w.dtype, w.device.index),
            *(tensor.data_ptr() for tensor in tensors),
            *w.shape[1:],
        )
        return torch.einsum("in,ikn->ik", dy, w[idx]), tensors[-1], None


def relative_error(dtype, inputs, outputs, rows=2048, matrices=64):
    """Of the weight gradient, against autograd's own in float64."""
    x, dy = (torch.randn(rows, n, dtype=dtype, device="cuda") for n in (inputs, outputs))
    w = torch.randn(matrices, inputs, outputs, dtype=dtype, device="cuda", requires_grad=True)
    idx = torch.randint(matrices, (rows,), device="cuda")
    GatheredMatmul.apply(x, w, idx).backward(dy)

    exact = w.detach().double().requires_grad_()
    torch.einsum("ik,ikn->in", x.double(), exact[idx]).backward(dy.double())
    return float((w.grad - exact.grad).norm() / exact.grad.norm())


def main():
    torch.manual_seed(0)
    for dtype in HALF_TYPES:
        for shape in ((64, 32), (33, 31)):
            # Each of a matrix's 32 or so adds is rounded, and those errors are independent.
            error, allowed = relative_error(dtype, *shape), 2 * torch.finfo(dtype).eps
            print(f"{dtype}, matrices of {shape}: error {error:.1e}, of {allowed:.1e} allowed")
            if not error <= allowed:
                raise SystemExit("The gradient is wrong.")


if __name__ == "__main__":
    main()
