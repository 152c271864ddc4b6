"""Speaking to the user: refusals and notices."""

import difflib
import importlib
import sys
from collections.abc import Iterable
from types import ModuleType


class UserError(ValueError):
    """A problem that the user can fix. The command line shows it without a traceback."""


def say(message: str, *, on_any_rank: bool = False) -> None:
    """Print a notice, once for all ranks and without breaking the progress bar."""
    # Imported here, since they would take a third of the time of --help.
    from lightning_utilities.core.rank_zero import rank_zero_only
    from tqdm import tqdm

    if on_any_rank or getattr(rank_zero_only, "rank", 0) == 0:
        tqdm.write(message)
        sys.stdout.flush()


def did_you_mean(name: str, options: Iterable[str]) -> str:
    """A sentence that names the nearest option, with a leading space, or nothing."""
    by_lowercase = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    return f" Did you mean {by_lowercase[nearest[0]]}?" if nearest else ""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def type_and_last_line(error: BaseException) -> str:
    """For an error from another process, whose text may be a whole traceback."""
    last_line = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last_line}"


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(
        f"{purpose} needs the '{extra}' extra. "
        f"Install it from the lit_rl checkout: pip install '.[{extra}]'"
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose) from error


class SayOnce:
    """Says each message only the first time."""

    def __init__(self, on_any_rank: bool = False) -> None:
        self._said: set[str] = set()
        self._on_any_rank = on_any_rank

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message, on_any_rank=self._on_any_rank)


def cannot_draw(env: str) -> UserError:
    return UserError(
        f"{env} does not draw itself, so there is nothing to render. Let its class, or the "
        "function that makes it, take render_mode and keep it as self.render_mode. With "
        "'rgb_array', render() must return a picture of [height, width, 3] bytes."
    )
