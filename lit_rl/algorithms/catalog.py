"""The models that can be trained, by their public names, without importing torch."""

from lit_rl.algorithms.bootstrapped_dqn.settings import BootstrappedDQNSettings
from lit_rl.algorithms.cea.settings import TransitionModelSettings
from lit_rl.algorithms.ddpg.settings import DDPGSettings
from lit_rl.algorithms.maddpg.settings import MADDPGSettings
from lit_rl.algorithms.mappo.settings import MAPPOSettings
from lit_rl.algorithms.offline.settings import BCSettings, IQLSettings
from lit_rl.algorithms.ppo.settings import PPOSettings
from lit_rl.algorithms.sac.settings import SACSettings
from lit_rl.algorithms.td3.settings import TD3Settings
from lit_rl.algorithms.trpo.settings import TRPOSettings

SETTINGS_BY_NAME: dict[str, type] = {
    "DDPG": DDPGSettings,
    "MADDPG": MADDPGSettings,
    "MAPPO": MAPPOSettings,
    "PPO": PPOSettings,
    "SAC": SACSettings,
    "TD3": TD3Settings,
    "TRPO": TRPOSettings,
    "BootstrappedDQN": BootstrappedDQNSettings,
    "BC": BCSettings,
    "IQL": IQLSettings,
    "TransitionModel": TransitionModelSettings,
}
