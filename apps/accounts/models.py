from __future__ import annotations

from typing import Any, ClassVar

from allauth.account.models import EmailAddress
from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.urls import reverse

from apps.accounts.permissions import Role
from dagyard_core.limits import MB

validate_slug = RegexValidator(
    r"\A[a-z0-9][a-z0-9_-]*\Z",
    "Use lower-case letters, digits, dashes and underscores, and begin with a letter or digit.",
)


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.get(email=User.normalize_username(username or ""))

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> User:
        user = self.model(email=User.normalize_username(email), **fields)
        user.set_password(password)
        user.full_clean()
        user.save()
        user.vouch_for_address()
        return user

    def create_superuser(self, email: str, password: str | None = None) -> User:
        return self.create_user(email, password, is_superuser=True)


class User(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    time_zone = models.CharField(max_length=64, default="UTC")
    theme = models.CharField(
        max_length=5, blank=True, choices=[("", "As the device"), ("light", "Light"), ("dark", "Dark")]
    )
    service_of = models.ForeignKey(
        "Organization", models.CASCADE, null=True, blank=True, related_name="+", help_text="Empty for a person."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()
    USERNAME_FIELD = EMAIL_FIELD = "email"

    @classmethod
    def normalize_username(cls, username: Any) -> Any:
        return super().normalize_username(username).strip().lower()

    def __str__(self) -> str:
        return f"{self.email.partition('@')[0]} (service)" if self.service_of_id else self.email

    @property
    def is_service(self) -> bool:
        return self.service_of_id is not None

    def vouch_for_address(self) -> None:
        EmailAddress.objects.update_or_create(user=self, email=self.email, defaults={"verified": True, "primary": True})


def _quota(label: str) -> models.PositiveIntegerField[int | None, int | None]:
    return models.PositiveIntegerField(label, null=True, blank=True, validators=[MinValueValidator(1)])


class Organization(models.Model):
    """A quota that is empty is the server's default."""

    slug = models.CharField("name", max_length=50, unique=True, validators=[validate_slug])
    requires_second_factor = models.BooleanField(default=False)
    running_tasks = _quota("Running tasks")
    memory_mb = _quota("Memory, MB")
    storage_mb = _quota("Storage, MB")
    mails_a_day = _quota("Mails a day")
    requests_a_minute = _quota("API requests a minute")
    egress_allow = models.TextField("Private hosts that it may reach", blank=True)
    stored_bytes = models.BigIntegerField(default=0)
    is_suspended = models.BooleanField("Suspended", default=False)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="When it is deleted.")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.slug

    def quota(self, name: str) -> int:
        return int(getattr(self, name) or settings.QUOTAS[name])

    @property
    def is_over_storage(self) -> bool:
        return self.stored_bytes > self.quota("storage_mb") * MB

    def url(self, name: str) -> str:
        return reverse(name, args=[self.slug])

    def lock(self) -> Organization:
        return Organization.objects.select_for_update(no_key=True).get(pk=self.pk)


class Grant(models.Model):
    """A role in an organization, or in only one of its projects."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="%(class)ss")
    project = models.ForeignKey("projects.Project", models.CASCADE, null=True, related_name="+")
    role = models.CharField(max_length=20, choices=Role)

    class Meta:
        abstract = True

    @property
    def place(self) -> str:
        return f"{self.organization}/{self.project}" if self.project else str(self.organization)


class Membership(Grant):
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "user", "project"], nulls_distinct=False, name="one_membership"
            )
        ]

    def __str__(self) -> str:
        return f"{self.user} in {self.place}"


class Credential(models.Model):
    """Only a digest of the secret is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True


class ApiToken(Credential, Grant):
    """It has the lesser of its own role and its user's."""

    name = models.CharField(max_length=100)
    expires_at = models.DateTimeField(null=True)
    made_by = models.ForeignKey("self", models.CASCADE, null=True, related_name="offspring")
    last_used_at = models.DateTimeField(null=True)


class Invitation(Credential, Grant):
    """Its user is whoever sent it."""

    email = models.EmailField()
    expires_at = models.DateTimeField(help_text="Brought forward when it is accepted or withdrawn.")


class SignInLink(Credential):
    pass
