"""The pages of whoever runs the server. They show no tenant's code, runs or secrets."""

from __future__ import annotations

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from apps.accounts import members, services
from apps.accounts.forms import InvitationForm
from apps.accounts.models import Organization
from apps.accounts.permissions import Role
from apps.accounts.views import signed_in
from apps.audit.services import actor_of, audit
from apps.projects.access import operator_page
from apps.projects.halting import follow_organization
from apps.usage.services import this_month, usage_of
from dagyard.errors import InvalidError
from dagyard.forms import cleaned
from dagyard_sandbox.network import Egress


class TermsForm(forms.ModelForm[Organization]):
    class Meta:
        model = Organization
        fields = [*settings.QUOTAS, "egress_allow", "is_suspended"]
        widgets = {
            **{name: forms.NumberInput({"placeholder": default}) for name, default in settings.QUOTAS.items()},
            "egress_allow": forms.Textarea({"rows": 2}),
        }
        help_texts = {
            "egress_allow": "As in DAGYARD_EGRESS_ALLOW, but for this organization alone: 10.2.0.7:5432, 10.3.0.0/16",
            "is_suspended": "Its tasks are stopped, nothing starts or is sent, and its members can only read.",
        }

    def clean_egress_allow(self) -> str:
        text = ", ".join(self.cleaned_data["egress_allow"].replace(",", " ").split())
        try:
            Egress.parse(text)
        except ValueError as error:
            raise ValidationError(str(error)) from None
        return text


@operator_page
@never_cache
def organization_list(request: HttpRequest) -> HttpResponse:
    link = None
    if request.method == "POST":
        try:
            fields = cleaned(InvitationForm({"email": request.POST.get("email"), "role": Role.OWNER}))
            slug = request.POST.get("slug", "").strip().replace("\0", "")
            # One that nobody has joined yet can have its invitation sent again.
            unclaimed = Organization.objects.filter(slug=slug, memberships=None).first()
            organization = unclaimed or services.organization_create(slug=slug, owner=None)
            link = members.invite(sender=signed_in(request), place=organization, **fields)
            audit(actor_of(request), organization, "made the organization", f"for {fields['email']}")
            messages.success(request, f"{fields['email']} is invited to own {organization}.")
        except InvalidError as error:
            messages.error(request, str(error))
    found = Organization.objects.filter(slug__contains=request.GET.get("q", "").strip()).order_by("slug")
    found = found.annotate(seconds=Sum("usage__task_seconds", filter=Q(usage__month=this_month())))
    page = Paginator(found, 100).get_page(request.GET.get("page"))
    return render(request, "operator/list.html", {"page": page, "link": link})


@operator_page
def organization_terms(request: HttpRequest, slug: str) -> HttpResponse:
    organization = get_object_or_404(Organization, slug=slug)
    form = TermsForm(request.POST or None, instance=organization)
    if form.is_valid():
        with transaction.atomic():
            organization.save(update_fields=form.changed_data)
            follow_organization(
                organization, new_walls=bool({"memory_mb", "storage_mb", "egress_allow"} & {*form.changed_data})
            )
            changes = ", ".join(f"{name}={form.cleaned_data[name]}" for name in form.changed_data)
            audit(actor_of(request), organization, "set the organization's terms", changes)
        messages.success(request, "The terms are saved.")
        return redirect(request.path)
    owners = organization.memberships.filter(role=Role.OWNER, project=None).select_related("user")
    context = {"organization": organization, "form": form, "owners": owners, "usage": usage_of(organization)}
    return render(request, "operator/detail.html", context)
