"""Deep reinforcement learning on PyTorch Lightning. Public is what ``__init__.pyi`` lists."""

import lazy_loader

from lit_rl.envs.suites import registry as _registry  # noqa: F401  (registers our environments)

# On first use: torch takes seconds to import, and neither --help nor a report needs it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
