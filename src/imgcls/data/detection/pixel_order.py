"""`data.pixel_order`: how the colours lie in a flat row of pixels."""

from ...containers.paths import place_in_stack, split_at_container
from ...errors import UserError
from ...system.console import log
from ..samples import Sample


def settle_pixel_order(samples: list[Sample], order: str | None, is_typed: bool) -> str | None:
    """Write the order into the paths of such pictures, and return that of the first. None if there are none.

    An order that comes from a checkpoint, and was not typed, counts only where the pictures do not decide.
    """
    orders: dict[str, str] = {}
    for sample in samples:
        if (place := place_in_stack(sample.path)) and place[0].needs_order:
            file, evident = split_at_container(sample.path)[0], place[0].evident_order
            if not (own := order if is_typed and order else evident or order):
                raise UserError(
                    f"{file} has each colour picture in one row, and the pictures do not show in which order. For all "
                    "red, then all green, then all blue, set data.pixel_order=planes. For the three colours of each "
                    "pixel in turn, set data.pixel_order=interleaved. If they are not square, save them as N×H×W."
                )
            if file not in orders:
                log.info(f"{file} is read with data.pixel_order={own}")
                if order and evident and order != evident:
                    log.warning(f"The pictures of {file} look like {evident}, and the run's pixel order is {order}.")
            orders[file] = own
            sample.path += "" if own == evident else f"@{own}"
    return next(iter(orders.values()), None)
