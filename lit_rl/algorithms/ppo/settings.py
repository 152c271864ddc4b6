"""PPO's arguments."""

from lit_rl.settings.declaration import Between, inherited, setting, settings
from lit_rl.settings.extensions import Recurrent
from lit_rl.settings.learning import OVERLAP, OnPolicySettings
from lit_rl.support.messages import UserError


@settings
class PPOSettings(OnPolicySettings):
    """Proximal Policy Optimization: a clipped surrogate, for any kind of action."""

    lr: float = setting(
        3e-4,
        "Learning rate of the policy and the value network.",
        above=0,
        search=Between(1e-4, 5e-3),
    )
    clip_range: float = setting(
        0.2, "An action's probability ratio gains nothing beyond 1 plus or minus this.", above=0
    )
    entropy_coef: float = setting(
        0.0, "Weight of the entropy bonus.", search=(0.0, 0.001, 0.01, 0.03)
    )
    entropy_decay: float = setting(
        0.0, "Share of entropy_coef that it loses, linearly over the run.", at_most=1
    )
    value_coef: float = setting(0.5, "Weight of the value loss.")
    max_grad_norm: float | None = inherited(
        0.5, help="Clip the gradient of both networks together to this norm; null does not clip."
    )
    recurrent: bool | Recurrent = setting(
        False, "Remember, through an LSTM that the policy and the value network share."
    )
    kl_target: float | None = setting(
        None,
        "After each minibatch, move the learning rate to keep the KL from the policy that acted "
        "near this. 0.01 is usual.",
        above=0,
        is_outside_update=True,
    )
    overlap: bool = setting(False, OVERLAP)

    def check(self) -> None:
        super().check()
        for name in ("lr_decay", "lr_scheduler") if self.kl_target else ():
            if getattr(self, name):
                raise UserError(f"kl_target and {name} both set the learning rate. Turn one off.")
