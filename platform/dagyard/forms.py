from __future__ import annotations

from django import forms


def optional_text(label: str, help_text: str, max_length: int, rows: int = 0) -> forms.CharField:
    widget = forms.Textarea({"rows": rows}) if rows else forms.TextInput({"autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=max_length, widget=widget)
