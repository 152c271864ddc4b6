"""From format 2 to format 3."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lit_rl.storage.plain_state import pack, unpack
from lit_rl.support.named_arrays import each

OF_EVALUATION = ("eval_episodes", "eval_max_steps", "eval_epsilon")


def migrate(checkpoint: dict[str, Any], header: dict[str, Any]) -> None:
    arguments, spaces = checkpoint.get("hyper_parameters", {}), header["spaces"]
    for _, own in spaces.get("members", [(None, spaces)]):
        _pin_images(own, arguments if own is spaces else {})
    for weights in _sets_of_weights(checkpoint):
        _widen_normalizers(weights, len(spaces.get("members", ())))
    settings = {name: arguments[name] for name in OF_EVALUATION if name in arguments}
    header["progress"]["best_settings"], header["callbacks"] = settings, "[]"
    if "environments" in header:
        header["environments"].update(fingerprints={}, normalizers=_normalizers(header, arguments))
    for rank in [header["run"], *header["run"]["other_ranks"]] if "run" in header else ():
        if "collector" in (experience := rank["experience"]):
            experience.update(steps_taken=0, episodes=[], acted_with={})
            _migrate_collector(experience["collector"])


def _normalizers(header: dict[str, Any], arguments: dict[str, Any]) -> list[str]:
    wrappers = str([arguments.get("env_wrappers"), arguments.get("train_wrappers")])
    names = ["NormalizeObservation"] * bool(header["environments"]["statistics"])
    return names + ["NormalizeReward"] * ("NormalizeReward" in wrappers)


def _pin_images(spaces: dict[str, Any], arguments: dict[str, Any]) -> None:
    """Format 2 worked the images out again at each load, by rules that have changed since."""
    view = spaces.pop("view", {})
    layout, floats_too = view.pop("layout", "auto"), view.pop("float_images", False)
    boxes = dict(_boxes(spaces["observation"]))
    floats_too = floats_too or any(_layout(box, "auto", False) != "flat" for box in boxes.values())
    if layouts := {name: _layout(box, layout, floats_too) for name, box in boxes.items()}:
        view["layout"] = layouts
    if view:
        spaces["view"] = view
    # A model that is built from these arguments must choose as that release did.
    changed = {name: own for name, own in layouts.items() if _may_differ_now(boxes[name], own)}
    if changed and arguments.get("image_layout") == "auto":
        arguments["image_layout"] = changed.get("", changed)


def _boxes(space: dict[str, Any], *keys: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if space["type"] == "Box" and len(space["shape"]) in (2, 3, 4):
        yield ".".join(map(str, keys)), space
    parts = space.get("parts", ())
    for key, part in parts if space["type"] == "Dict" else enumerate(parts):
        yield from _boxes(part, *keys, key)


def _layout(box: dict[str, Any], layout: str, floats_too: bool) -> str:
    shape, is_last = box["shape"], False
    if len(shape) > 2:
        guess = shape[-3] == shape[-2] or shape[-1] < shape[-3]
        is_last = guess if layout == "auto" else layout == "channels_last"
    side = min(shape[-3:-1] if is_last else shape[-2:])
    if box["dtype"] in ("uint8", "bool"):
        is_image = len(shape) > 2 or side >= 8
    else:
        is_image = floats_too and "float" in box["dtype"] and len(shape) > 2 and side >= 5
    if layout == "flat" or (layout == "auto" and not is_image):
        return "flat"
    return "channels_last" if is_last else "channels_first"


def _may_differ_now(box: dict[str, Any], layout: str) -> bool:
    shape = box["shape"]
    if layout == "flat":
        return len(shape) > 2 or ("int" in box["dtype"] and min(shape) >= 8)
    return layout == "channels_last" and shape[-3] != shape[-2] == shape[-1]


def _sets_of_weights(checkpoint: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Weight averaging keeps a second one."""
    yield from (
        checkpoint[key] for key in ("state_dict", "current_model_state") if key in checkpoint
    )


def _widen_normalizers(weights: dict[str, Any], agents: int) -> None:
    """They gain a mean in float64, and a team's counts each agent apart."""
    for key in [key for key in weights if key.endswith(".squares")]:
        prefix = key.removesuffix("squares")
        if all(prefix + name in weights for name in ("count", "mean", "std")):
            weights[f"{prefix}exact_mean"] = weights[f"{prefix}mean"].double()
    if agents and "normalizer.count" in weights:
        weights["normalizer.count"] = weights["normalizer.count"].repeat(agents, 1)


def _migrate_collector(collector: dict[str, Any]) -> None:
    ring = unpack(collector["backlog"])
    if rows := ring["rows"]:
        depth = len(rows[1])
        ages, envs = (np.arange(depth)[:, None] < ring["counts"]).nonzero()
        place = (ring["oldest"] + ages) % depth, envs
        rows = [each(lambda values: values[place], part) for part in rows]
    collector.update(backlog=pack({"counts": ring["counts"], "waiting": rows}))
    collector.update(chosen=None, ahead=None)
    for env in collector["envs"]:
        env["unsaved"] = []
        if "seed" in env:  # its tape is the unfinished episode
            env.update(scores=[], fatal=[], latest=None, failure=None)
        else:
            env.update(attributes=env["attributes"] if env.pop("is_whole") else None, restarts=0)
