import pytest
import torch

from medcap.models.cpu_kernels import use_fast_products

LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T.contiguous().T,
    "sliced": lambda x: x.repeat(1, 2)[:, : x.shape[1]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, 3, 200])
def test_products_and_their_gradients_equal_double_precision(layout, rows):
    if use_fast_products() is None:
        pytest.skip("this processor keeps PyTorch's own kernels")
    torch.manual_seed(0)
    singles = [torch.randn(shape, requires_grad=True) for shape in ((rows, 96), (96, 160), (160,))]
    doubles = [tensor.detach().double().requires_grad_() for tensor in singles]
    results = []
    for left, right, bias in (singles, doubles):
        left, right = LAYOUTS[layout](left), LAYOUTS[layout](right)
        results.append(
            left @ right + torch.addmm(bias, left, right) + torch.addmm(bias, left, right, beta=2, alpha=3)
        )
        results[-1].backward(torch.linspace(-1, 1, 160).expand(rows, 160).to(left.dtype))
    for single, double in zip(
        [results[0], *(t.grad for t in singles)], [results[1], *(t.grad for t in doubles)], strict=True
    ):
        torch.testing.assert_close(single.double(), double, rtol=1e-4, atol=1e-3)
