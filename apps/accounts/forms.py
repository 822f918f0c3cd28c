from __future__ import annotations

import functools
from typing import Any
from zoneinfo import available_timezones

from django import forms

from apps.accounts.models import User, validate_slug
from apps.accounts.permissions import Role


def _lifetime() -> forms.TypedChoiceField:
    choices = [(90, "In 90 days"), (7, "In a week"), (30, "In 30 days"), (365, "In a year"), (0, "Never")]
    return forms.TypedChoiceField(label="It expires", choices=choices, coerce=int)


class InvitationForm(forms.Form):
    email = forms.EmailField(label="Email address", max_length=254)
    role = forms.ChoiceField(choices=Role.choices)


class ServiceForm(forms.Form):
    name = forms.CharField(max_length=50, validators=[validate_slug])
    role = forms.ChoiceField(choices=[each for each in Role.choices if each[0] != Role.OWNER])
    days = _lifetime()


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100)
    place = forms.ChoiceField(label="It opens")
    role = forms.ChoiceField(label="As at most", choices=Role.choices, initial=Role.DEVELOPER)
    days = _lifetime()

    def __init__(self, data: Any, places: list[str]) -> None:
        super().__init__(data)
        self.fields["place"].choices = zip(places, places, strict=True)  # type: ignore[attr-defined]


class PreferencesForm(forms.ModelForm[User]):
    time_zone = forms.ChoiceField(
        choices=functools.cache(lambda: [(name, name) for name in sorted(available_timezones())])
    )

    class Meta:
        model, fields = User, ["time_zone", "theme"]
