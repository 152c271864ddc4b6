"""The hooks that users put on modules, and a quick call that honours them."""

from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils.parametrize import is_parametrized

GLOBAL_HOOKS = (
    torch_module._global_forward_pre_hooks,
    torch_module._global_forward_hooks,
    torch_module._global_backward_pre_hooks,
    torch_module._global_backward_hooks,
)
"""What ``register_module_forward_hook`` and its relatives fill."""
_BEFORE, _AFTER, _BEFORE_BACKWARD, _AFTER_BACKWARD = GLOBAL_HOOKS


def hooks_of(module: nn.Module) -> tuple[dict[int, Any], ...]:
    """The module's own tables of hooks, which registering and removing change in place."""
    return (
        module._forward_pre_hooks,
        module._forward_hooks,
        module._backward_pre_hooks,
        module._backward_hooks,
    )


def is_hooked(module: nn.Module) -> bool:
    """Whether calling the module does more than run its ``forward``."""
    # Spelt out, since this is asked for every layer of every pass.
    own = module.__dict__
    return bool(
        own["_forward_pre_hooks"]
        or own["_forward_hooks"]
        or own["_backward_pre_hooks"]
        or own["_backward_hooks"]
        or _BEFORE
        or _AFTER
        or _BEFORE_BACKWARD
        or _AFTER_BACKWARD
        or "_compiled_call_impl" in own
    )


def call(module: nn.Module, *inputs: Any) -> Any:
    """``module(*inputs)``, without the cost of torch's call where there is no hook to run."""
    return module(*inputs) if is_hooked(module) else module.forward(*inputs)


def is_ours(module: nn.Module) -> bool:
    """Whether calling the module runs only our code and torch's."""
    cls = type(module)
    has_new_method = any(callable(getattr(cls, name, None)) for name in vars(module))
    is_changed = has_new_method or is_hooked(module) or is_parametrized(module)
    return cls.__module__.partition(".")[0] in ("lit_rl", "torch") and not is_changed
