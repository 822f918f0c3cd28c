from django.urls import include, path

from apps.accounts import member_views, operator_views, organization_views
from apps.accounts import views as accounts
from apps.accounts.permissions import (
    ADMINISTER,
    ANYONE,
    BELONG,
    DEVELOP,
    OPERATE,
    OWN,
    RUN_SERVER,
    SIGNED_IN,
    VIEW,
    route,
)
from apps.alerts import api as alerts_api
from apps.alerts import views as alerts
from apps.audit.views import audit_page
from apps.dags import views as dags
from apps.deployments import api as deployments_api
from apps.deployments import editor_views
from apps.deployments import views as deployments
from apps.environments import api as environments_api
from apps.environments import views as environments
from apps.moving import api as moving_api
from apps.moving import views as moving
from apps.previews import api as previews_api
from apps.previews import views as previews
from apps.projects import api as projects_api
from apps.projects import views as projects
from apps.repositories import api as repositories_api
from apps.repositories import views as repositories
from apps.repositories import webhook
from apps.runs import backfill_views, input_views
from apps.runs import views as runs
from apps.usage.views import usage_page
from apps.vault import api as vault_api
from apps.vault import views as vault
from dagyard.health import healthz

_DAG = "/dags/<dag_id>"
_RUN = f"{_DAG}/runs/<run_id>"
# After its view, a route has the permission that reading it takes, and then any other that a change takes.
project_pages = [
    route("", dags.dag_list, VIEW, OPERATE, "dags"),
    route(_DAG, dags.dag_page, VIEW, OPERATE, "dag"),
    route(f"{_DAG}/code", dags.code_page, VIEW, OPERATE, "dag_code"),
    route(f"{_DAG}/pause", dags.pause, OPERATE, name="dag_pause"),
    route(f"{_DAG}/trigger", runs.trigger, OPERATE, name="dag_trigger"),
    route(f"{_DAG}/backfills", backfill_views.backfill_page, VIEW, OPERATE, "backfills"),
    route(f"{_DAG}/backfills/<int:pk>", backfill_views.steer, OPERATE, name="backfill_steer"),
    route(_RUN, runs.run_page, VIEW, OPERATE, "run"),
    route(f"{_RUN}/tasks/<task_id>", runs.task_page, VIEW, OPERATE, "task"),
    route(f"{_RUN}/tasks/<task_id>/answer", input_views.answer_page, VIEW, OPERATE, "task_answer"),
    route(f"{_RUN}/tasks/<task_id>/log", runs.log_download, VIEW, OPERATE, "task_log"),
    route("/deployments", deployments.deployment_list, VIEW, DEVELOP, "deployments"),
    route("/deployments/<int:number>", deployments.deployment_page, VIEW, DEVELOP, "deployment"),
    route("/deployments/<int:number>/diff", deployments.diff_page, VIEW, DEVELOP, "deployment_diff"),
    route("/files", editor_views.file_list, VIEW, DEVELOP, "files"),
    route("/files/edit", editor_views.editor, VIEW, DEVELOP, "file_edit"),
    route("/git", repositories.git_page, DEVELOP, name="git"),
    route("/previews", previews.previews_page, DEVELOP, name="previews"),
    route("/alerts", alerts.alerts_page, VIEW, OPERATE, "alerts"),
    route("/alerts/messages/<int:pk>", alerts.message_page, VIEW, OPERATE, "message"),
    route("/alerts/sla-misses", alerts.misses_page, VIEW, OPERATE, "sla_misses"),
    route("/secrets/connections", vault.connection_list, OPERATE, DEVELOP, "connections"),
    route("/secrets/connections/edit", vault.connection_page, OPERATE, DEVELOP, "connection"),
    route("/secrets/variables", vault.variable_list, OPERATE, DEVELOP, "variables"),
    route("/secrets/variables/edit", vault.variable_page, OPERATE, DEVELOP, "variable"),
    route("/secrets/files", vault.file_list, OPERATE, DEVELOP, "secret_files"),
    route("/move", moving.move_page, DEVELOP, name="move"),
    route("/environment", environments.environment_page, OPERATE, DEVELOP, "environment"),
    route("/members", member_views.project_members, ADMINISTER, name="project_members"),
    route("/settings", projects.settings_page, OPERATE, DEVELOP, "project_settings"),
    route("/settings/delete", projects.delete, OWN, name="project_delete"),
]
project_api = [
    route("", projects_api.ProjectDetail, VIEW, DEVELOP),
    route("/git", repositories_api.RepositoryDetail, DEVELOP),
    route("/git/sync", repositories_api.Sync, DEVELOP),
    route("/git/webhook", webhook.receive, ANYONE, name="git_webhook"),
    route("/previews", previews_api.PreviewList, VIEW, DEVELOP),
    route("/previews/<slug:name>", previews_api.PreviewDetail, DEVELOP),
    route("/channels", alerts_api.ChannelList, DEVELOP),
    route("/channels/<int:pk>", alerts_api.ChannelDetail, DEVELOP),
    route("/channels/<int:pk>/test", alerts_api.ChannelTest, DEVELOP),
    route("/rules", alerts_api.RuleList, VIEW, DEVELOP),
    route("/rules/<int:pk>", alerts_api.RuleDetail, DEVELOP),
    route("/rules/<int:pk>/mute", alerts_api.Muting, OPERATE),
    route("/messages", alerts_api.DeliveryList, VIEW, OPERATE),
    route("/messages/<int:pk>/resend", alerts_api.Resending, OPERATE),
    route("/sla-misses", alerts_api.MissList, VIEW, OPERATE),
    route("/import", moving_api.Import, DEVELOP),
    route("/export/<kind>", moving_api.Export, OWN),
    route("/history-imports", moving_api.HistoryList, DEVELOP),
    route("/history-imports/<int:pk>", moving_api.HistoryDetail, DEVELOP),
    route("/deployments/<int:number>/activate", deployments_api.Activation, DEVELOP),
    route("/deployments", deployments_api.DeploymentList, VIEW, DEVELOP),
    route("/deployments/<int:number>", deployments_api.DeploymentDetail, VIEW, DEVELOP),
    route("/setup", environments_api.SetupDetail, OPERATE, DEVELOP),
    route("/setup/suggestions", environments_api.Suggestions, DEVELOP),
    route("/environment", environments_api.VariableList, OPERATE, DEVELOP),
    route("/environment/<name>", environments_api.VariableDetail, DEVELOP),
    route("/secret-files", vault_api.FileList, OPERATE, DEVELOP),
    route("/secret-files/<path:path>", vault_api.FileDetail, DEVELOP),
]
organization_pages = [
    route("", member_views.organization_members, ADMINISTER, name="members"),
    route("/projects", projects.project_new, ADMINISTER, name="project_new"),
    route("/usage", usage_page, ADMINISTER, name="usage"),
    route("/audit", audit_page, ADMINISTER, name="audit"),
    route("/settings", organization_views.settings_page, ADMINISTER, name="organization_settings"),
]

urlpatterns = [
    path("airflow/<slug:org>/<slug:project>/api/", include("apps.airflow_api.urls")),
    route("api/orgs/<slug:org>/projects", projects_api.ProjectList, BELONG, ADMINISTER),
    path("api/orgs/<slug:org>/projects/<slug:project>", include(project_api)),
    route("healthz", healthz, ANYONE),
    route("", projects.project_list, SIGNED_IN, name="projects"),
    path("p/<slug:org>/<slug:project>", include(project_pages)),
    path("o/<slug:org>", include(organization_pages)),
    route("organizations", accounts.organization_new, SIGNED_IN, name="organization_new"),
    route("operator", operator_views.organization_list, RUN_SERVER, name="operator"),
    route("operator/<slug:slug>", operator_views.organization_terms, RUN_SERVER, name="terms"),
    route("sign-in/<secret>", accounts.follow_link, ANYONE, name="sign_in_link"),
    route("invitations/<secret>", accounts.invitation_page, ANYONE, name="invitation"),
    route("account", accounts.account_page, SIGNED_IN, name="account"),
    path("accounts/", include("allauth.urls")),  # They concern only the user's own account, and check for themselves.
]
handler404 = "dagyard.api.not_found"
