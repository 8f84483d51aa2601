"""Comparison of identity names, and their conversion to directory names."""

import re
import unicodedata
from collections.abc import Iterable

_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)", re.IGNORECASE)
_UNSAFE_CHARACTER = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_INVISIBLE_CATEGORY = "Cf"  # Unicode's format characters, such as the zero-width space


def get_name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or Unicode normalization."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    visible = "".join(letter for letter in folded if unicodedata.category(letter) != _INVISIBLE_CATEGORY)
    return " ".join(visible.replace("_", " ").split())


def get_directory_names(identities: Iterable[str]) -> dict[str, str]:
    """Return a distinct directory name for each identity, valid on every file system and never a path."""
    directory_names: dict[str, str] = {}
    used_keys: set[str] = set()
    for identity in identities:
        base_name = _UNSAFE_CHARACTER.sub("_", identity)
        if _WINDOWS_DEVICE_NAME.match(base_name):
            base_name = f"_{base_name}"
        name = base_name
        while name.casefold() in used_keys:
            name = f"{base_name} ({len(used_keys)})" if name == base_name else f"{name}_"
        used_keys.add(name.casefold())
        directory_names[identity] = name
    return directory_names
