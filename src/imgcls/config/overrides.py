"""Quotes paths and text for Hydra, whose grammar trips over spaces, accents, `=`, `,`, `(` and `~`."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ..errors import UserError
from .nodes import as_text

# Those that a stored config must hold as absolute paths, to be read from any folder.
PATH_KEYS = (
    *("init_from", "model.pretrained", "data.root", "data.table", "data.val_table", "data.test_table"),
    *("data.images", "data.exclude", "data.extra", "data.corrections", "module.teacher", "module.unlabelled"),
)
_PATTERN_KEYS = ("data.label_pattern", "data.group_pattern", "data.subject_pattern", "subject_pattern")
_TEXT_KEY = re.compile(
    r"note|run_dir|resume|checkpoint|input|output|sort_into|images|like|positive|model.normal|classes|labels|skipped|data.targets|runs?|(data\.)?\w+_columns?|data.drop_classes|data.sheet|data.class_order|"
    + "|".join(PATH_KEYS)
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
    if key in _PATTERN_KEYS and value not in ("", "null"):  # it may well start with [ or {
        return argument.removesuffix(value) + _quote(value)
    if key == "data.merge_classes" and value.startswith("{") and value.endswith("}"):
        return argument.removesuffix(value) + _quote_mapping(value)
    if not value or value.startswith(("{", "[{")) or not (_TEXT_KEY.fullmatch(key) or _unparsable(argument)):
        return argument
    # What one value is: an item of a list, a choice of a sweep, or all of it.
    ends = r"[,\[\]]" if value.startswith("[") else "," if sweeping else "(?!)"
    item = re.compile(rf"\s*(?:{_QUOTED})\s*(?={ends}|$)|(?:(?!{ends}).)+", re.DOTALL)

    def quote(match: re.Match[str]) -> str:
        text = match[0].strip() if value.startswith("[") else match[0]
        words = ("null", "true", "false") if key == "model.pretrained" else ("null",)
        return text if not text or text.lower() in words else _quote(text)

    return argument.removesuffix(value) + item.sub(quote, value)


def _quote(text: str) -> str:
    if re.fullmatch(_QUOTED, text):
        return text
    return QuotedString(as_text(text), Quote.single).with_quotes()


def _quote_mapping(value: str) -> str:
    """Hydra cannot quote the keys of a mapping, and reads 07 as 7. So `{old:new}` becomes `[['old','new']]`."""
    name = rf"\s*({_QUOTED}|[^:,]+?)\s*"
    pair = rf"{name}:{name}(?:,|$)"
    if re.sub(pair, "", value[1:-1]).strip():
        raise UserError(f"Cannot read data.merge_classes={value}. Write '{{OLD:NEW,OLD:NEW}}', in quotes.")
    return "[" + ",".join(f"[{_quote(old)},{_quote(new)}]" for old, new in re.findall(pair, value[1:-1])) + "]"


def override_value(argument: str) -> object:
    try:
        return OverridesParser.create().parse_override(quote_override(argument)).value()
    except HydraException as error:
        raise UserError(f"Cannot read {argument}: {error}") from error


def _unparsable(argument: str) -> bool:
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return True
    return False
