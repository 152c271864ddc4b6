"""From format 1 to format 2."""

from typing import Any

import numpy as np

from lit_rl.storage.plain_state import pack, unpack


def migrate(checkpoint: dict[str, Any], header: dict[str, Any]) -> None:
    # Nothing says how these were built, so a resume keeps their moments and today's settings.
    unknown = {"class": "Adam", "schedulers": "0", "as_built": ""}
    header["optimizers"] = [unknown for _ in checkpoint.get("optimizer_states", ())]

    if "epochs" in (progress := header["progress"]):  # a TransitionModel had its own records
        epochs = progress["epochs"]
        header["progress"] = {"steps": epochs, "evaluated_at": epochs}
        header["progress"] |= {"best_value": progress["best_loss"], "monitor": "cea/held_out_loss"}
        statistics: dict[str, Any] = {"episodes": [], "recent_returns": [], "sums": {}}
        header["run"] = {"seed": header["seed"], "replay": None, "generators": None}
        header["run"] |= {"experience": {}, "statistics": statistics, "other_ranks": []}

    if "normalize_obs" in (arguments := checkpoint.get("hyper_parameters", {})):
        arguments.setdefault("image_layout", "auto")
    header["environments"] = {"statistics": [], "commands": []}
    header["progress"]["compiles"] = False  # a CPU did only when it was asked to

    for rank in [header["run"], *header["run"]["other_ranks"]] if "run" in header else ():
        if envs := rank["experience"].pop("envs", None):  # rollouts had a collector of their own
            rank["experience"]["collector"] = {
                "envs": envs,
                "memory": pack(np.zeros((len(envs), 0), np.float32)),
                "at_episode_start": pack(np.zeros(len(envs), bool)),
            }
        rank["statistics"]["latest"] = {}
        if manifest := rank["replay"]:
            manifest["folder"] = "replay"
        if "generated" in (source := rank["experience"].get("source", {})):  # under cea
            rewards = unpack(source["generated"]).get("reward", ())
            source["made_at"] = pack(np.zeros(len(rewards), np.int64))
        if collector := rank["experience"].get("collector"):
            _fill_in(collector)
            rank["experience"]["returns"] = 0.0


def _fill_in(collector: dict[str, Any]) -> None:
    """What format 2 added to the environments' state."""
    counts = np.zeros(len(collector["envs"]), np.int64)
    collector["backlog"] = pack({"oldest": 0, "counts": counts, "rows": None})
    for env in collector["envs"]:
        env.update(commands=[], wrappers=[], snapshot=env.get("snapshot") or [], reward=None)
