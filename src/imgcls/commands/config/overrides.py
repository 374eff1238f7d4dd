"""Quotes paths and text for Hydra, whose grammar trips over spaces, accents, `=`, `,`, `(` and `~`."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ...errors import UserError

# Those that a stored config must hold as absolute paths, to be read from any folder.
PATH_KEYS = ("init_from", "model.pretrained", "data.root", "data.table", "data.images", "data.exclude", "data.extra")
_TEXT_KEY = re.compile(
    r"note|run_dir|resume|checkpoint|input|output|images|like|runs?|(data\.)?\w+_columns?|" + "|".join(PATH_KEYS)
)
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""


def split_override(argument: str) -> tuple[str, str]:
    """The key, without its +, ++ or ~, and the value as typed."""
    key, _, value = argument.partition("=")
    return key.lstrip("+~"), value


def is_override(argument: str) -> bool:
    return argument.startswith("~") or bool(re.match(r"[+\w][\w.+@/]*=", argument))


def quote_override(argument: str, sweeping: bool = False) -> str:
    key, value = split_override(argument)
    if not value or value.startswith(("{", "[{")) or not (_TEXT_KEY.fullmatch(key) or _unparsable(argument)):
        return argument
    # What one value is: an item of a list, a choice of a sweep, or all of it.
    ends = r"[,\[\]]" if value.startswith("[") else "," if sweeping else "(?!)"
    item = re.compile(rf"\s*(?:{_QUOTED})\s*(?={ends}|$)|(?:(?!{ends}).)+", re.DOTALL)

    def quote(match: re.Match[str]) -> str:
        text = match[0].strip() if value.startswith("[") else match[0]
        words = ("null", "true", "false") if key == "model.pretrained" else ("null",)
        if not text or text.lower() in words or re.fullmatch(_QUOTED, text):
            return text
        return QuotedString(escape_interpolation(text), Quote.single).with_quotes()

    return argument.removesuffix(value) + item.sub(quote, value)


def override_value(argument: str) -> object:
    try:
        return OverridesParser.create().parse_override(quote_override(argument)).value()
    except HydraException as error:
        raise UserError(f"Cannot read {argument}: {error}") from error


def escape_interpolation(text: str) -> str:
    """Keep OmegaConf from reading `${…}` in the text as a reference."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _unparsable(argument: str) -> bool:
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return True
    return False
