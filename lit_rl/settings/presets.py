"""The configs that come with lit_rl."""

from pathlib import Path
from typing import Any

import yaml

from lit_rl.settings.yaml_text import Loader


def presets() -> dict[str, Path]:
    """The shipped files by their short names, such as ``sac/pendulum``."""
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(folder.glob("*/*.yaml"))}


def read_preset(name: str) -> tuple[str, dict[str, Any]]:
    """Its algorithm's name, and its arguments."""
    config = yaml.load(presets()[name].read_bytes(), Loader)
    algorithm, below = read_preset(config["extends"]) if "extends" in config else ("", {})
    return config["model"].get("class_path", algorithm), below | config["model"]["init_args"]
