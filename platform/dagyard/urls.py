from django.urls import URLPattern, URLResolver, include, path

from apps.accounts import api as accounts_api
from apps.accounts import member_api, member_views, operator_views, organization_views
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
from apps.airflow_api.about import TokenExchange
from apps.alerts import api as alerts_api
from apps.alerts import views as alerts
from apps.audit.api import AuditLog
from apps.audit.views import audit_page
from apps.deployments import api as deployments_api
from apps.deployments import editor_views, file_api
from apps.deployments import views as deployments
from apps.disks import api as disks_api
from apps.environments import api as environments_api
from apps.environments import views as environments
from apps.moving import api as moving_api
from apps.moving import views as moving
from apps.pages import (
    action_views,
    asset_views,
    backfill_views,
    dag_views,
    disk_views,
    graph_views,
    history_views,
    home_views,
    input_views,
    pool_views,
    run_views,
    task_views,
)
from apps.previews import api as previews_api
from apps.previews import views as previews
from apps.projects import api as projects_api
from apps.projects import views as projects
from apps.repositories import api as repositories_api
from apps.repositories import views as repositories
from apps.repositories import webhook
from apps.runs import api as runs_api
from apps.usage.api import UsageDetail
from apps.usage.views import usage_page
from apps.vault import api as vault_api
from apps.vault import views as vault
from dagyard import api_docs

_DAG = "/dags/<dag_id>"
_RUN = f"{_DAG}/runs/<run_id>"
# After its view, a route has the permission that reading it takes, and then any other that a change takes.
project_pages = [
    route("", home_views.home, VIEW, OPERATE, "home"),
    route("/dags", dag_views.dag_list, VIEW, OPERATE, "dags"),
    route("/dags-actions", action_views.dag_actions, OPERATE, name="dag_actions"),
    route(_DAG, dag_views.dag_page, VIEW, OPERATE, "dag"),
    route(f"{_DAG}/graph", graph_views.graph_page, VIEW, OPERATE, "dag_graph"),
    route(f"{_DAG}/durations", dag_views.trend_page, VIEW, OPERATE, "dag_trends"),
    route(f"{_DAG}/schedule", dag_views.schedule_page, VIEW, OPERATE, "dag_schedule"),
    route(f"{_DAG}/docs", dag_views.docs_page, VIEW, OPERATE, "dag_docs"),
    route(f"{_DAG}/code", dag_views.code_page, VIEW, OPERATE, "dag_code"),
    route(f"{_DAG}/pause", action_views.pause, OPERATE, name="dag_pause"),
    route(f"{_DAG}/trigger", action_views.trigger_page, OPERATE, name="dag_trigger"),
    route(f"{_DAG}/backfills", backfill_views.backfill_page, VIEW, OPERATE, "backfills"),
    route(f"{_DAG}/backfills/<int:pk>", backfill_views.steer, OPERATE, name="backfill_steer"),
    route(_RUN, run_views.run_page, VIEW, OPERATE, "run"),
    route(f"{_RUN}/graph", graph_views.graph_page, VIEW, OPERATE, "run_graph"),
    route(f"{_RUN}/timeline", run_views.timeline_page, VIEW, OPERATE, "run_timeline"),
    route(f"{_RUN}/code", dag_views.code_page, VIEW, OPERATE, "run_code"),
    route(f"{_RUN}/action", action_views.run_action, OPERATE, name="run_action"),
    route(f"{_RUN}/tasks/<task_id>", task_views.task_page, VIEW, OPERATE, "task"),
    route(f"{_RUN}/tasks/<task_id>/answer", input_views.answer_page, VIEW, OPERATE, "task_answer"),
    route(f"{_RUN}/tasks/<task_id>/log", task_views.log_download, VIEW, OPERATE, "task_log"),
    route(f"{_RUN}/tasks/<task_id>/xcom", task_views.xcom_download, VIEW, OPERATE, "task_xcom"),
    route("/runs", history_views.run_list, VIEW, OPERATE, "runs"),
    route("/tasks", history_views.task_list, VIEW, OPERATE, "tasks"),
    route("/logs", history_views.log_search, VIEW, OPERATE, "log_search"),
    route("/assets", asset_views.asset_list, VIEW, OPERATE, "assets"),
    route("/assets/<int:pk>", asset_views.asset_page, VIEW, OPERATE, "asset"),
    route("/pools", pool_views.pool_page, VIEW, DEVELOP, "pools"),
    route("/errors", home_views.error_list, VIEW, DEVELOP, "errors"),
    route("/disk", disk_views.disk_page, DEVELOP, name="disk"),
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
    route("/settings/retention", projects.retention, ADMINISTER, name="project_retention"),
    route("/settings/delete", projects.delete, OWN, name="project_delete"),
]
# Those that are named as their pages are stay open, as the pages do, while the organization is suspended.
member_calls = [
    route("/members", member_api.MemberList, ADMINISTER, name="members"),
    route("/members/<int:pk>", member_api.MemberDetail, ADMINISTER, name="members"),
    route("/invitations", member_api.InvitationList, ADMINISTER, name="members"),
    route("/invitations/<int:pk>", member_api.InvitationDetail, ADMINISTER, name="members"),
    route("/service-tokens", member_api.ServiceTokens, ADMINISTER, name="members"),
    route("/tokens", member_api.TokenList, BELONG, name="members"),
    route("/tokens/<int:pk>", member_api.TokenDetail, BELONG, name="members"),
]
organization_api = [
    route("", accounts_api.OrganizationDetail, BELONG, OWN, "organization_settings"),
    route("/delete", accounts_api.OrganizationDeletion, OWN, name="organization_settings"),
    route("/restore", accounts_api.OrganizationRestoring, OWN, name="organization_settings"),
    route("/projects", projects_api.ProjectList, BELONG, ADMINISTER),
    route("/deleted-projects", projects_api.DeletedProjectList, ADMINISTER),
    route(
        "/deleted-projects/<slug:slug>/restore", projects_api.ProjectRestoring, ADMINISTER, name="organization_settings"
    ),
    route("/audit", AuditLog, ADMINISTER),
    route("/usage", UsageDetail, ADMINISTER),
    *member_calls,
]
project_api: list[URLPattern | URLResolver] = [
    route("", projects_api.ProjectDetail, VIEW, DEVELOP),
    route("/delete", projects_api.ProjectDeletion, OWN),
    path("", include((member_calls, "project_api"))),
    route("/retention", runs_api.Retention, VIEW, ADMINISTER),
    route("/task-runs", runs_api.TaskRuns, OPERATE),
    route("/task-tests", runs_api.TrialList, DEVELOP),
    route("/task-tests/<int:pk>", runs_api.TrialDetail, DEVELOP),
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
    route("/export/<str:kind>", moving_api.Export, OWN),
    route("/history-imports", moving_api.HistoryList, DEVELOP),
    route("/history-imports/<int:pk>", moving_api.HistoryDetail, DEVELOP),
    route("/deployments/<int:number>/activate", deployments_api.Activation, DEVELOP),
    route("/deployments", deployments_api.DeploymentList, VIEW, DEVELOP),
    route("/deployments/<int:number>", deployments_api.DeploymentDetail, VIEW, DEVELOP),
    route("/deployments/<int:number>/files", file_api.DeployedPaths, VIEW, DEVELOP),
    route("/deployments/<int:number>/files/<path:path>", file_api.DeployedFile, VIEW, DEVELOP),
    route("/files/<path:path>", file_api.Editing, DEVELOP),
    route("/disk", disks_api.Disk, DEVELOP),
    route("/disk/file", disks_api.DiskFile, DEVELOP),
    route("/setup", environments_api.SetupDetail, OPERATE, DEVELOP),
    route("/setup/suggestions", environments_api.Suggestions, DEVELOP),
    route("/environment", environments_api.VariableList, OPERATE, DEVELOP),
    route("/environment/<str:name>", environments_api.VariableDetail, DEVELOP),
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
    route("airflow/<slug:org>/<slug:project>/auth/token", TokenExchange, ANYONE),
    route("api/me", projects_api.Me, SIGNED_IN),
    route("api/schema", api_docs.schema, ANYONE, name="api_schema"),
    route("api/docs", api_docs.page, ANYONE),
    route("api/orgs", accounts_api.OrganizationList, SIGNED_IN),
    path("api/orgs/<slug:org>", include((organization_api, "organization_api"))),
    path("api/orgs/<slug:org>/projects/<slug:project>", include(project_api)),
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
handler404, handler500 = "dagyard.api.not_found", "dagyard.outages.server_error"
