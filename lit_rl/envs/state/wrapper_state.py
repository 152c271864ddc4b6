"""The attributes of a wrapper that has no ``state_dict``, as far as they have changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from lit_rl.envs.state.attributes import Capture, capture_attributes, fields_of, is_same
from lit_rl.envs.state.restoring import drop_newer_attributes, restore_attributes

NOT_ITS_OWN = ("env", "aec_env", "step")
"""What it wraps, and our tap on its rewards."""
REPLACED = "replaced"


class WrapperState:
    """Tables that stay as the constructor made them are never stored."""

    def __init__(self, wrapper: Any, layers: Sequence[Any]) -> None:
        self.wrapper, self._layers = wrapper, layers
        self._originals = fields_of(wrapper)
        self._as_made = self._capture().attributes

    def _capture(self) -> Capture:
        return capture_attributes(self.wrapper, NOT_ITS_OWN, beside=self._layers)

    def changes(self) -> Capture:
        """The attributes that are no longer as they were made."""
        capture, values, changed = self._capture(), fields_of(self.wrapper), {}
        for name, data in capture.attributes.items():
            is_original = name in self._originals and values[name] is self._originals[name]
            if data[0] == "inert":
                if not is_original and name not in capture.incomplete:  # such as another function
                    capture.incomplete.append(name)
            elif not is_same(data, self._as_made.get(name)):
                changed[name] = data if is_original else [REPLACED, data]
        capture.attributes = changed
        return capture

    def restore(self, changes: Mapping[str, Any]) -> list[str]:
        """Make it as it was made, but for these changes. Returns those that could not be made."""
        now = self._capture().attributes
        for name in now.keys() - self._as_made.keys() - changes.keys():
            if now[name][0] != "inert":
                delattr(self.wrapper, name)
        replaced = {name: data[1] for name, data in changes.items() if data[0] == REPLACED}
        wanted = {**self._as_made, **changes, **replaced}
        differing = {k: data for k, data in wanted.items() if not is_same(data, now.get(k))}
        for name in differing.keys() & self._originals.keys() - replaced.keys():
            vars(self.wrapper)[name] = self._originals[name]
            drop_newer_attributes(self._originals[name], self._as_made.get(name, ["inert", None]))
        return restore_attributes(self.wrapper, differing, replaced)
