"""Attention's fast energies against tanh in double precision."""

import pytest
import torch

from medcap.models.decoders import energy
from medcap.models.decoders.energy import fast_energy, into_powers, ragged_energy, shared_energy


def reference(keys, queries, vector):
    return torch.einsum("bkna,a->bkn", torch.tanh(keys[:, None] + queries[:, :, None]), vector)


def drawn(largest_key, query_spread):
    """Some queries nearly cancel a key, which is where clamping either would show."""
    torch.manual_seed(0)
    keys = (torch.rand(5, 6, 8) * 2 - 1) * largest_key
    queries = torch.randn(5, 3, 8) * query_spread
    queries[:, 0] = torch.randn(5, 8) - keys[:, 0]
    return keys, queries, torch.randn(8)


@pytest.mark.parametrize("chunk", [1, 100, 2**19, None])
@pytest.mark.parametrize(("largest_key", "query_spread"), [(2, 1), (30, 20), (30, 1000), (100, 50)])
def test_values_and_gradients_over_shrinking_steps(monkeypatch, chunk, largest_key, query_spread):
    if chunk is None:  # The form that a GPU takes.
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(energy, "CHUNK_VALUES", chunk)
    singles = [tensor.requires_grad_() for tensor in drawn(largest_key, query_spread)]
    keys, queries, vector = doubles = [tensor.detach().double().requires_grad_() for tensor in singles]
    step, steps = shared_energy(singles[0].clone(), singles[2]), list(enumerate((5, 5, 3)))
    ours = torch.cat([step(singles[1][:live, turn]) for turn, live in steps])
    theirs = torch.cat([reference(keys, queries, vector)[:live, turn] for turn, live in steps])
    weights = torch.randn(ours.shape)
    found = [ours, *torch.autograd.grad(ours, singles, weights)]
    wanted = [theirs, *torch.autograd.grad(theirs, doubles, weights.double())]
    torch.testing.assert_close([tensor.double() for tensor in found], wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("largest_key", "powers"), [(30, True), (100, False)])
def test_several_rows_to_an_image(monkeypatch, largest_key, powers):
    monkeypatch.setattr(energy, "CHUNK_VALUES", 300)
    keys, queries, vector = drawn(largest_key, 20)
    wanted = reference(keys.double(), queries.double(), vector.double()).float()
    found = fast_energy(into_powers(keys) if powers else keys, queries, vector, powers=powers)
    torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("largest_key", "powers"), [(30, True), (100, False)])
def test_each_image_with_its_own_count_of_rows(largest_key, powers):
    keys, queries, vector = drawn(largest_key, 20)
    counts = [1, 3, 2, 3, 1]
    kept = torch.arange(3) < torch.tensor(counts)[:, None]
    wanted = reference(keys.double(), queries.double(), vector.double()).float()[kept]
    found = ragged_energy(into_powers(keys) if powers else keys, queries[kept], counts, vector, powers=powers)
    torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("key", [31.0, -31.0, torch.inf, torch.nan])
def test_keys_out_of_range_are_left_as_they_are(key):
    keys = torch.tensor([[[1.0, key]]])
    assert into_powers(keys) is None and keys[0, 0, 0] == 1
