"""An ensemble that predicts a transition's reward, and whether it terminates."""

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from lit_rl.networks.mlp import MLP
from lit_rl.networks.normalizer import RunningNormalizer

MEMBERS = 3


class OutcomeModel(nn.Module):
    """``inputs`` is the action, the change of state and the state, side by side."""

    def __init__(self, obs_size: int, action_size: int, hidden_size: int) -> None:
        super().__init__()
        self.input_scale = RunningNormalizer((size := 2 * obs_size + action_size,))
        self.reward_scale = RunningNormalizer(())
        self.net = MLP(size, [hidden_size // 2 or 1] * 2, 2, members=MEMBERS)

    def observe(self, inputs: Tensor, reward: Tensor) -> None:
        self.input_scale.observe(inputs)
        self.reward_scale.observe(reward)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised rewards and the logits of termination, each [member, batch]."""
        reward, logit = self.net(self.input_scale(inputs)).unbind(-1)
        return reward, logit

    def loss(self, inputs: Tensor, reward: Tensor, terminated: Tensor) -> Tensor:
        predicted, logit = self(inputs)
        ending = binary_cross_entropy_with_logits(logit, terminated.float().expand_as(logit))
        error: Tensor = predicted - self._standard(reward)
        return error.square().mean() + ending

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The reward, the termination, and how far the members disagree on the two."""
        reward, logit = self(inputs)
        chance, scale = logit.sigmoid(), self.reward_scale
        doubt = reward.var(0) + chance.var(0)
        return scale.mean + scale.std * reward.mean(0), chance.mean(0) > 0.5, doubt

    def error(self, inputs: Tensor, reward: Tensor) -> Tensor:
        """Of the reward, standardised: 1 is no better than the mean."""
        predicted: Tensor = self(inputs)[0]
        return (predicted.mean(0) - self._standard(reward)).square().mean()

    def _standard(self, reward: Tensor) -> Tensor:
        """Not clipped: a rare, large reward is the one that matters."""
        return (reward - self.reward_scale.mean) / self.reward_scale.std
