"""Mistakes that the user can fix, and the phrases that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Ends a command with status 2 and no traceback. The message names the cause and the fix."""


class SettingError(UserError, ValueError):
    """An argument of one of our classes, or the key behind it, is out of range."""


class AllSeenError(UserError):
    """No score can be given, as the model has learned from every image of the split."""


class JobsFailedError(Exception):
    """Other processes of ours, a queue's jobs or DDP's ranks, failed. Their own errors have been shown."""


class DivergedError(UserError):
    """Training has produced NaN."""

    def __init__(self, epoch: int) -> None:
        super().__init__(
            f"The loss or the weights became NaN or infinite in epoch {epoch + 1}. The checkpoints of earlier "
            "epochs are kept. Try a lower optimizer.lr, trainer.gradient_clip_val=1 or "
            "trainer.precision=32-true; debug=trace names the first layer to give a NaN."
        )


def some(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, and how many follow."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest if names else "nothing"


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest choices; empty if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), by_folded)
    return f" Did you mean {' or '.join(repr(by_folded[near]) for near in nearest)}?" if nearest else ""
