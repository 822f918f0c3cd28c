from __future__ import annotations

from typing import cast

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from apps.accounts import services
from apps.accounts.models import User
from dagyard.errors import InvalidError


def signed_in(request: HttpRequest) -> User:
    return cast(User, request.user)


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    redirect_authenticated_user = True


class SignOut(LogoutView):
    pass


@require_GET
@never_cache
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := services.sign_in_link_redeem(secret):
        login(request, user)
        return redirect("projects")
    messages.error(
        request, "That sign-in link has been used or has expired. `dagyard admin sign-in-link` makes another."
    )
    return redirect("sign_in")


@login_required
def account_page(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    form = (PasswordChangeForm if user.has_usable_password() else SetPasswordForm)(user, request.POST or None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is set.")
        return redirect("account")
    return render(request, "accounts/account.html", {"form": form})


@login_required
@require_POST
def organization_new(request: HttpRequest) -> HttpResponse:
    try:
        services.organization_create(slug=request.POST.get("slug", "").strip(), owner=signed_in(request))
    except InvalidError as error:
        messages.error(request, str(error))
    return redirect("projects")
