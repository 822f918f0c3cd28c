"""Django's settings. docs/reference/settings.md lists the environment variables."""

import hashlib
import json
import os
from urllib.parse import urlsplit

import django_stubs_ext

from dagyard import api_settings, config, outside

DATA = config.DataFolder.current()
PUBLIC_URL = config.public_url()
BASE_URL = PUBLIC_URL or DATA.url
EGRESS = config.egress()
MAIL_SERVER = config.mail_server()
# Why sandboxes have no network on this host, if they have none. A worker finds out as it starts.
NO_NETWORK = os.environ.get("DAGYARD_NO_NETWORK", "")
CGROUPS: dict[str, str] = json.loads(os.environ.get("DAGYARD_CGROUPS", "{}"))  # Likewise.
SIGN_UP_IS_OPEN = config.sign_up_is_open()
IDENTITY_PROVIDERS = config.identity_providers()
IMPORT_TIMEOUT = config.number("DAGYARD_IMPORT_TIMEOUT")
WORKER_SLOTS = config.number("DAGYARD_WORKER_SLOTS")
TASK_MEMORY_MB = config.number("DAGYARD_TASK_MEMORY_MB")
TASK_LOG_MB = config.number("DAGYARD_TASK_LOG_MB")
DELETION_DAYS = config.number("DAGYARD_DELETION_DAYS")
# For an organization that has none of its own.
QUOTAS = {
    "running_tasks": config.number("DAGYARD_ORGANIZATION_SLOTS"),
    "memory_mb": config.number("DAGYARD_ORGANIZATION_MEMORY_MB"),
    "storage_mb": config.number("DAGYARD_ORGANIZATION_STORAGE_MB"),
    "mails_a_day": config.number("DAGYARD_MAILS_A_DAY"),
    "requests_a_minute": config.number("DAGYARD_REQUESTS_A_MINUTE"),
}
STOP_SECONDS = config.number("DAGYARD_STOP_SECONDS")
WARM_MEMORY_MB = config.number("DAGYARD_WARM_MEMORY_MB")
METRICS_TOKEN = os.environ.get("DAGYARD_METRICS_TOKEN", "").strip()
LEASE_SECONDS = config.number("DAGYARD_LEASE_SECONDS")

SECRET_KEY = DATA.keys().get("secret_key", "")
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", urlsplit(BASE_URL).hostname]
ROOT_URLCONF = "dagyard.urls"
WSGI_APPLICATION = "dagyard.wsgi.application"
APPEND_SLASH = False
SILENCED_SYSTEM_CHECKS = ["urls.W002"]  # No path ends in a slash, so those under a project begin with one.
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "template_partials",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    *(["allauth.socialaccount.providers.openid_connect"] if IDENTITY_PROVIDERS else []),
    "allauth.usersessions",
    "django.contrib.humanize",
    "apps.accounts",
    "apps.projects",
    "apps.jobs",
    "apps.environments",
    "apps.deployments",
    "apps.dags",
    "apps.runs",
    "apps.assets",
    "apps.vault",
    "apps.repositories",
    "apps.alerts",
    "apps.audit",
    "apps.moving",
    "apps.usage",
    *api_settings.APPS,
]
MIDDLEWARE = [
    "dagyard.probes.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "dagyard.middleware.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "dagyard.middleware.refuse_nul",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "dagyard.middleware.in_the_users_zone",
    "dagyard.middleware.refuse_huge_bodies",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dagyard.middleware.whole_page_redirects",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [config.BUNDLE / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["dagyard.templatetags", "template_partials.templatetags.partials"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

DATABASE = outside.database() or {"host": str(DATA.sockets), "port": "5432", "dbname": "postgres", "user": "dagyard"}
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": DATABASE["dbname"],
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            # A server that has gone silent is given up on in seconds, and one that is back is found as soon.
            "connect_timeout": 4,
            "tcp_user_timeout": 8000,
            "keepalives_idle": 4,
            "keepalives_interval": 2,
            **DATABASE,
            "pool": {"min_size": 1, "max_size": 12, "max_idle": 4, "timeout": 10, "reconnect_timeout": 4},
            "prepare_threshold": 2,
            # A frozen process must not keep the rows that it has locked.
            "options": f"{DATABASE.get('options', '')} -c idle_in_transaction_session_timeout=15s -c jit=off "
            "-c random_page_cost=1.1",  # The default is for spinning disks.
        },
    }
}
REDIS_URL = outside.redis_url() or f"unix://{DATA.redis_socket}"
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": [REDIS_URL],
        "OPTIONS": {"socket_timeout": 2},
    }
}
STORAGES = {
    "default": {"BACKEND": "dagyard.s3.BucketStorage" if outside.bucket() else "dagyard.storage.DurableStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
MEDIA_ROOT = DATA.storage
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 1024 * 1024  # A form may carry back a file that is being edited or imported.
STATIC_URL = "/static/"
STATICFILES_DIRS = [config.BUNDLE / "static"]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "projects"
# Browsers share cookies between the ports of a host, so installations side by side need names of their own.
_INSTALLATION = hashlib.sha256(f"cookies {SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = f"dagyard_session_{_INSTALLATION}", f"dagyard_csrf_{_INSTALLATION}"
if PUBLIC_URL:  # Only a proxy can connect, and it ends TLS.
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = f"__Host-{SESSION_COOKIE_NAME}", f"__Host-{CSRF_COOKIE_NAME}"
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS, SECURE_HSTS_PRELOAD = 365 * 24 * 3600, True, True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    ALLAUTH_TRUSTED_PROXY_COUNT = 1
CSRF_COOKIE_HTTPONLY = True

ACCOUNT_ADAPTER = "apps.accounts.adapters.Accounts"
ACCOUNT_FORMS = {"signup": "apps.accounts.adapters.SignUpForm"}
ACCOUNT_LOGIN_METHODS, ACCOUNT_SIGNUP_FIELDS = {"email"}, ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION, ACCOUNT_MAX_EMAIL_ADDRESSES, ACCOUNT_SESSION_REMEMBER = "mandatory", 1, True
ACCOUNT_EMAIL_SUBJECT_PREFIX, ACCOUNT_EMAIL_NOTIFICATIONS = "[Dagyard] ", bool(MAIL_SERVER)
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa", *["code"] * bool(MAIL_SERVER)]
MFA_ADAPTER, MFA_TOTP_ISSUER, MFA_TOTP_TOLERANCE = "apps.accounts.adapters.SecondFactors", "Dagyard", 1
SOCIALACCOUNT_ADAPTER, SOCIALACCOUNT_EMAIL_AUTHENTICATION = "apps.accounts.adapters.Identities", True
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": IDENTITY_PROVIDERS}}

REST_FRAMEWORK, SPECTACULAR_SETTINGS = api_settings.REST_FRAMEWORK, api_settings.SPECTACULAR_SETTINGS

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        **({"json": {"()": "dagyard.json_log.formatter"}} if config.log_format() == "json" else {}),
    },
    "filters": {
        # An outage is logged in one line elsewhere, and a 501 is no fault of ours.
        "not_unready": {
            "()": "django.utils.log.CallbackFilter",
            "callback": lambda record: getattr(record, "status_code", None) not in (501, 503),
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": config.log_format()}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "apps": {"level": "INFO" if config.log_format() == "json" else "WARNING"},
        "gunicorn.error": {"handlers": [], "level": "WARNING", "propagate": True},
        "psycopg.pool": {"level": "ERROR"},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR", "filters": ["not_unready"]},
    },
}

django_stubs_ext.monkeypatch()
