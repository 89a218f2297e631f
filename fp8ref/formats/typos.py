"""What an error message offers for a name that is not known."""

from collections.abc import Collection


def suggestion(word: str, known: Collection[str]) -> str:
    """Text to follow the word in a message; empty unless some known names are close."""
    from difflib import get_close_matches  # only errors need it

    close = [word] if word in known else get_close_matches(word, known, cutoff=0.8)
    return f" (did you mean {' or '.join(map(repr, close))}?)" if close else ""
