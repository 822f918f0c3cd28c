import re


def printable(text: str, limit: int = 20_000) -> str:
    """Fit to store: of bounded length, with no NUL and no lone surrogate."""
    if len(text) > limit:  # Cut between words: the host could not mask half of a secret.
        start, end = re.sub(r"\A\S*", "", text[: limit // 2][::-1])[::-1], re.sub(r"\A\S*", "", text[-limit // 2 :])
        text = f"{start}…{end}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
