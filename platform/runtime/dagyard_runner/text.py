def printable(text: str, limit: int = 20_000) -> str:
    """Fit to store: of bounded length, with no NUL and no lone surrogate."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
