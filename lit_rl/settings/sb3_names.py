"""Stable-Baselines3's argument names, for a refusal that gives ours."""

from collections.abc import Sequence

RENAMED = {
    "total_timesteps": ["total_steps"],
    "n_timesteps": ["total_steps"],
    "learning_rate": ["lr", "actor_lr", "critic_lr"],
    "policy_kwargs": ["hidden_sizes", "critic_hidden_sizes", "activation", "encoder", "optimizer"],
    "net_arch": ["hidden_sizes", "critic_hidden_sizes"],
    "activation_fn": ["activation"],
    "features_extractor_class": ["encoder"],
    "optimizer_class": ["optimizer"],
    "optimizer_kwargs": ["optimizer"],
    "log_std_init": ["initial_std"],
    "n_envs": ["num_envs"],
    "vec_env_cls": ["num_workers"],
    "env_id": ["env"],
    "env_wrapper": ["env_wrappers"],
    "wrapper_class": ["env_wrappers"],
    "normalize": ["normalize_obs", "normalize_reward"],
    "norm_obs": ["normalize_obs"],
    "norm_reward": ["normalize_reward"],
    "n_steps": ["n_step"],
    "n_epochs": ["epochs"],
    "n_critic_updates": ["epochs"],
    "gradient_steps": ["updates_per_step"],
    "ent_coef": ["entropy_coef", "alpha", "initial_alpha"],
    "vf_coef": ["value_coef"],
    "use_sde": ["gsde"],
    "sde_sample_freq": ["gsde"],
    "action_noise": ["noise_std", "noise_scale"],
    "target_policy_noise": ["target_noise_std"],
    "target_update_interval": ["target_update_every"],
    "exploration_final_eps": ["final_epsilon"],
    "target_kl": ["max_kl"],
    "cg_max_steps": ["cg_iterations"],
    "line_search_max_iter": ["max_backtracks"],
    "line_search_shrinking_factor": ["backtrack_ratio"],
    "replay_buffer_class": ["her", "prioritized"],
    "replay_buffer_kwargs": ["her"],
    "eval_freq": ["eval_every"],
    "n_eval_episodes": ["eval_episodes"],
    "log_interval": ["log_every"],
    "save_freq": ["checkpoint_every", "snapshot_every"],
    "info_keywords": ["log_info_keys"],
}
ELSEWHERE = {
    "seed": "Use seed_everything.",
    "device": "Use the Trainer's accelerator.",
    "verbose": "Use the Trainer's enable_progress_bar.",
    "progress_bar": "Use the Trainer's enable_progress_bar.",
    "callback": "Use the Trainer's callbacks.",
    "tensorboard_log": "Events are always written, under the Trainer's default_root_dir.",
    "policy": "Leave it out: the networks follow from the environment's spaces.",
}


def our_name_for(name: str, known: Sequence[str]) -> str:
    """Sentences with a leading space, or nothing."""
    if "total_steps" not in known or name not in {*RENAMED, *ELSEWHERE}:
        return ""
    advice = ELSEWHERE.get(name, "This algorithm has no such setting.")
    if name == "n_steps" and "minibatch_size" in known:
        advice = "Use batch_size, which is n_steps times n_envs; its batch_size is minibatch_size."
    elif ours := [one for one in RENAMED.get(name, ()) if one in known]:
        advice = f"Use {' or '.join(ours)}."
    return f" That is Stable-Baselines3's name. {advice}"
