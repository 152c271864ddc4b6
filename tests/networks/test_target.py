import torch

from lit_rl import Target


def test_parameters_move_part_of_the_way_and_statistics_all_of_it():
    online = torch.nn.BatchNorm1d(2)
    target = Target(online)
    online.weight.data.fill_(5)
    online.running_mean.fill_(3)
    target.follow(0.25)
    assert target.network.weight.tolist() == [2, 2]
    assert target.network.running_mean.tolist() == [3, 3]
