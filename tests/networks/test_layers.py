import numpy as np
import pytest
import torch

from lit_rl.networks.layers import StackedLinear


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("members, out_size", [(1, 1), (3, 1), (3, 2)])
def test_each_member_is_a_linear_layer_of_its_own(members, out_size, shared):
    torch.manual_seed(0)
    layer = StackedLinear(members, 4, out_size)
    inputs = torch.randn(5, 4) if shared else torch.randn(members, 5, 4)
    weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
    expected = [
        (inputs if shared else inputs[member]).numpy() @ weight[member] + bias[member]
        for member in range(members)
    ]
    np.testing.assert_allclose(layer(inputs).detach(), np.array(expected), atol=1e-6, strict=True)
