"""Colour profiles. A viewer applies them, and without that a wide-gamut photo looks pale."""

import io
from functools import lru_cache

from PIL import Image, ImageCms

_SPACES = {"RGB ": "RGB", "CMYK": "CMYK", "GRAY": "L"}


def in_srgb(image: Image.Image) -> Image.Image:
    """A profile that is damaged, or is for another colour mode, is passed over, as viewers do."""
    profile = image.info.get("icc_profile")
    transform = _to_srgb(profile) if isinstance(profile, bytes) else None
    if transform is None or transform.input_mode != {"P": "RGB", "RGBA": "RGB", "LA": "L"}.get(image.mode, image.mode):
        return image
    converted = transform.apply(image.convert(transform.input_mode))
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


@lru_cache(maxsize=32)
def _to_srgb(content: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(content))
        if "srgb" in (profile.profile.profile_description or "").lower():
            return None
        mode = _SPACES[profile.profile.xcolor_space]
        # Its one-pixel cache is not safe for threads.
        return ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, KeyError, ImageCms.PyCMSError):
        return None
