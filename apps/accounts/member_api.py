"""The members, invitations, service accounts and tokens of an organization, or of one project."""

from __future__ import annotations

from typing import Any, cast

from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts import members, tokens
from apps.accounts.models import ApiToken, Invitation, Membership, User, validate_slug
from apps.accounts.permissions import Role, rank
from apps.accounts.services import digest
from apps.audit.services import note_detail
from apps.projects.access import OrganizationAPIView
from dagyard.api import Json
from dagyard.errors import ConflictError
from dagyard.operations import Operation, Shape, many

_RELATED = "user", "organization", "project"


class RoleChange(Shape):
    role = serializers.ChoiceField(Role.values)


class NewInvitation(RoleChange):
    email = serializers.EmailField(max_length=254)


class NewToken(Shape):
    name = serializers.CharField(max_length=100)
    role = serializers.ChoiceField(Role.values, required=False, help_text="At most the calling token's, as by default.")
    days = serializers.IntegerField(
        required=False, min_value=1, max_value=3650, help_text="By default it ends when the calling token does."
    )


class NewServiceToken(NewToken):
    name = serializers.CharField(max_length=50, validators=[validate_slug], help_text="Of the service account.")
    role = serializers.ChoiceField([role for role in Role.values if role != Role.OWNER])


class _Grant(RoleChange):
    id = serializers.IntegerField()
    project = serializers.CharField(allow_null=True, help_text="Null for the whole organization.")


class Member(_Grant):
    user = serializers.CharField()
    is_service = serializers.BooleanField(source="user.is_service")


class OpenInvitation(_Grant):
    email = serializers.CharField()
    sender = serializers.CharField(source="user")
    expires_at = serializers.DateTimeField()


class SentInvitation(OpenInvitation):
    link = serializers.CharField(allow_null=True, help_text="To pass on, if the server has no mail server.")


class Token(_Grant):
    name, user = serializers.CharField(), serializers.CharField()
    made_by = serializers.IntegerField(source="made_by_id", allow_null=True, help_text="The token that it ends with.")
    created_at = serializers.DateTimeField()
    expires_at, last_used_at = (serializers.DateTimeField(allow_null=True) for _ in range(2))


class MadeToken(Token):
    secret = serializers.CharField(help_text="It is shown only this once.")


class _PlaceView(OrganizationAPIView):
    @property
    def here(self) -> Q:
        if self.standing.project and self.standing.project.is_preview:
            raise ConflictError("A preview has the members and tokens of its project.")
        return self.standing.grants

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        response["Cache-Control"] = "no-store"
        return super().finalize_response(request, response, *args, **kwargs)


class MemberList(_PlaceView):
    @Operation("List the members", reply=many("members", Member))
    def get(self, request: Request) -> Json:
        return {"members": Membership.objects.filter(self.here).select_related(*_RELATED).order_by("user__email", "pk")}


class MemberDetail(_PlaceView):
    def change(self, pk: int, role: str | None) -> Membership:
        membership = get_object_or_404(Membership, self.here, pk=pk)
        note_detail(self.request._request, str(membership))
        members.role_give(by=self.standing, membership=membership, role=role)
        return membership

    @Operation("Give a member another role", body=RoleChange, reply=Member)
    def put(self, request: Request, pk: int, body: Json) -> Membership:
        return Membership.objects.get(pk=self.change(pk, body["role"]).pk)

    @Operation("Remove a member or a service account, and their tokens")
    def delete(self, request: Request, pk: int) -> None:
        self.change(pk, None)


class InvitationList(_PlaceView):
    @Operation("List the open invitations", reply=many("invitations", OpenInvitation))
    def get(self, request: Request) -> Json:
        return {"invitations": members.open_invitations().filter(self.here).order_by("email")}

    @Operation("Invite someone", body=NewInvitation, reply=SentInvitation, status=201)
    def post(self, request: Request, body: Json) -> Invitation:
        sent = members.open_invitations().filter(self.here, email=User.normalize_username(body["email"]))
        link = members.invite_as(self.standing, **body)
        vars(invitation := sent.latest("pk"))["link"] = link
        return invitation


class InvitationDetail(_PlaceView):
    @Operation("Withdraw an invitation")
    def delete(self, request: Request, pk: int) -> None:
        note_detail(request._request, members.invitation_withdraw(self.here, pk).email)


class _TokenView(_PlaceView):
    @property
    def token(self) -> ApiToken:
        return cast(ApiToken, self.request.auth)

    def tokens(self) -> QuerySet[ApiToken]:
        """An admin has all of them. Anyone else has their own, but none that can do more than the calling one."""
        found = ApiToken.objects.filter(self.here).select_related(*_RELATED).order_by("-pk")
        lesser = Role.values[: rank(self.token.role)]
        return found if self.standing.can["administer"] else found.filter(user=self.standing.user, role__in=lesser)

    def made(self, rows: QuerySet[ApiToken], secret: str) -> ApiToken:
        vars(token := rows.get(digest=digest(secret)))["secret"] = secret
        return token


class TokenList(_TokenView):
    @Operation("List your tokens, or as an admin everyone's", reply=many("tokens", Token))
    def get(self, request: Request) -> Json:
        return {"tokens": self.tokens()}

    @Operation("Make a token of your own", body=NewToken, reply=MadeToken, status=201)
    def post(self, request: Request, body: Json) -> ApiToken:
        """It cannot do more or last longer than the calling token, and is revoked with it."""
        rows, by = self.tokens(), self.standing
        body.setdefault("role", self.token.role)
        return self.made(rows, tokens.token_create(user=by.user, place=by.place, made_by=self.token, **body))


class TokenDetail(_TokenView):
    @Operation("Revoke a token, and those that it made")
    def delete(self, request: Request, pk: int) -> None:
        (token := get_object_or_404(self.tokens(), pk=pk)).delete()
        note_detail(request._request, f"{token.name} of {token.user}")


class ServiceTokens(_TokenView):
    @Operation("Make a token for a service account", body=NewServiceToken, reply=MadeToken, status=201)
    def post(self, request: Request, body: Json) -> ApiToken:
        """It makes the account too, if there is none of that name. The token is bound like one of your own."""
        return self.made(self.tokens(), tokens.service_token_create(by=self.standing, made_by=self.token, **body))
