"""How a state looks. It has a sign as well as a colour."""

from __future__ import annotations

from collections.abc import Iterable

from django.utils.safestring import SafeString

# Worst first.
LOOKS = {
    "failed": ("red", "✕"), "upstream_failed": ("orange", "↯"), "up_for_retry": ("yellow", "↻"),
    "awaiting_input": ("orange", "?"), "running": ("blue", "▶"), "restarting": ("blue", "↻"),
    "up_for_reschedule": ("purple", "◔"), "deferred": ("purple", "◑"), "scheduled": ("grey", "○"),
    "queued": ("grey", "○"), "waiting": ("grey", "·"), "success": ("green", "✓"), "skipped": ("pink", "↷"),
    "removed": ("grey", "/"), "active": ("green", "✓"), "sent": ("green", "✓"), "held": ("orange", "‖"),
    "building": ("blue", "▶"),
}  # fmt: skip
_ORDER = {state: place for place, state in enumerate(LOOKS)}


def look(state: str | None) -> tuple[str, str, str]:
    """Its colour, sign and words. A state is always one of our own names."""
    state = state or "waiting"
    return *LOOKS.get(state, ("grey", "·")), state.replace("_", " ")


def worst(states: Iterable[str | None]) -> str:
    return min((state or "waiting" for state in states), key=_ORDER.__getitem__, default="waiting")


def badge(state: str | None) -> SafeString:
    colour, sign, words = look(state)
    inner = f'<span aria-hidden="true">{sign}</span> {words}'
    return SafeString(f'<span class="badge state-{colour}" data-state="{state or "waiting"}">{inner}</span>')


def cell(state: str | None, href: str, about: str) -> str:
    """A small link. Both texts are escaped already."""
    colour, sign, words = look(state)
    name = f"{about}: {words}"
    return f'<a class="cell state-{colour}" href="{href}" title="{name}" aria-label="{name}">{sign}</a>'
