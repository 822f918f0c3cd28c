"""Organizations."""

from __future__ import annotations

from typing import cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.accounts import services
from apps.accounts.models import ApiToken, Organization, User
from apps.accounts.permissions import OWN, Role
from apps.accounts.standing import standing_in
from apps.audit.services import actor_of, audit
from apps.projects import halting
from apps.projects.access import OrganizationAPIView
from apps.projects.api import Confirmation
from dagyard.api import Json
from dagyard.operations import Operation, Shape


class NewOrganization(Shape):
    slug = serializers.CharField()


class OrganizationChange(Shape):
    requires_second_factor = serializers.BooleanField()


class OrganizationFacts(NewOrganization, OrganizationChange):
    role = serializers.ChoiceField(Role.values, allow_null=True, help_text="Null for one who is only in projects.")
    is_suspended = serializers.BooleanField()
    expires_at = serializers.DateTimeField(allow_null=True, help_text="When it will be deleted.")
    created_at = serializers.DateTimeField()


class OrganizationList(APIView):
    @Operation("Make an organization", body=NewOrganization, reply=OrganizationFacts, status=201)
    def post(self, request: Request, body: Json) -> Json:
        """It takes an owner's token. The token's user owns the new one, which that token does not open."""
        token, user = cast(ApiToken, request.auth), User.objects.get(pk=cast(User, request.user).pk)
        standing_in(user, token.organization.slug, token=token).require(OWN)
        organization = services.organization_found(slug=body["slug"], owner=user)
        audit(actor_of(request._request), organization, "made the organization")
        return vars(organization) | {"role": Role.OWNER}


class _OrganizationView(OrganizationAPIView):
    def facts(self) -> Json:
        return vars(Organization.objects.get(pk=self.organization.pk)) | {"role": self.standing.role}


class OrganizationDetail(_OrganizationView):
    @Operation("Read the organization", reply=OrganizationFacts)
    def get(self, request: Request) -> Json:
        return self.facts()

    @Operation("Change the organization's settings", body=OrganizationChange, reply=OrganizationFacts)
    def patch(self, request: Request, body: Json) -> Json:
        if (required := body.get("requires_second_factor")) is not None:
            services.second_factor_require(organization=self.organization, by=self.standing.user, required=required)
        return self.facts()


class OrganizationDeletion(_OrganizationView):
    @Operation("Halt the organization, and delete it later", body=Confirmation, reply=OrganizationFacts)
    def post(self, request: Request, body: Json) -> Json:
        halting.organization_delete(self.organization, typed=body["name"])
        return self.facts()


class OrganizationRestoring(_OrganizationView):
    @Operation("Restore an organization that waits to be deleted", reply=OrganizationFacts)
    def post(self, request: Request) -> Json:
        halting.organization_restore(self.organization)
        return self.facts()
