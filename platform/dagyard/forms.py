from __future__ import annotations

from typing import Any

from django import forms
from django.http import HttpRequest

from dagyard.errors import InvalidError


def optional_text(label: str, help_text: str, max_length: int, rows: int = 0) -> forms.CharField:
    widget = forms.Textarea({"rows": rows}) if rows else forms.TextInput({"autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=max_length, widget=widget)


def posted_action(request: HttpRequest) -> tuple[str, int]:
    """From a button named `action`, whose value is a verb and perhaps a row's key, as in `delete:5`."""
    action, _, key = request.POST.get("action", "").partition(":")
    return action, int(key) if key.isdecimal() and len(key) < 18 else 0


def cleaned(form: forms.BaseForm) -> dict[str, Any]:
    """For a form too small to show its errors beside its fields."""
    if not form.is_valid():
        raise InvalidError(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    return form.cleaned_data
