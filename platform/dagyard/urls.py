from django.urls import include, path

from apps.accounts import views as accounts
from apps.alerts import api as alerts_api
from apps.alerts import views as alerts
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
from dagyard.health import healthz

_RUN = "/dags/<dag_id>/runs/<run_id>"
project_pages = [
    path("", dags.dag_list, name="dags"),
    path("/dags/<dag_id>", dags.dag_page, name="dag"),
    path("/dags/<dag_id>/code", dags.code_page, name="dag_code"),
    path("/dags/<dag_id>/pause", dags.pause, name="dag_pause"),
    path("/dags/<dag_id>/trigger", runs.trigger, name="dag_trigger"),
    path("/dags/<dag_id>/backfills", backfill_views.backfill_page, name="backfills"),
    path("/dags/<dag_id>/backfills/<int:pk>", backfill_views.steer, name="backfill_steer"),
    path(_RUN, runs.run_page, name="run"),
    path(f"{_RUN}/tasks/<task_id>", runs.task_page, name="task"),
    path(f"{_RUN}/tasks/<task_id>/answer", input_views.answer_page, name="task_answer"),
    path(f"{_RUN}/tasks/<task_id>/log", runs.log_download, name="task_log"),
    path("/deployments", deployments.deployment_list, name="deployments"),
    path("/deployments/<int:number>", deployments.deployment_page, name="deployment"),
    path("/deployments/<int:number>/diff", deployments.diff_page, name="deployment_diff"),
    path("/files", editor_views.file_list, name="files"),
    path("/files/edit", editor_views.editor, name="file_edit"),
    path("/git", repositories.git_page, name="git"),
    path("/previews", previews.previews_page, name="previews"),
    path("/alerts", alerts.alerts_page, name="alerts"),
    path("/alerts/messages/<int:pk>", alerts.message_page, name="message"),
    path("/alerts/sla-misses", alerts.misses_page, name="sla_misses"),
    path("/move", moving.move_page, name="move"),
    path("/environment", environments.environment_page, name="environment"),
    path("/settings", projects.settings_page, name="project_settings"),
]
project_api = [
    path("", projects_api.ProjectDetail.as_view()),
    path("/git", repositories_api.RepositoryDetail.as_view()),
    path("/git/sync", repositories_api.Sync.as_view()),
    path("/git/webhook", webhook.receive, name="git_webhook"),
    path("/previews", previews_api.PreviewList.as_view()),
    path("/previews/<slug:name>", previews_api.PreviewDetail.as_view()),
    path("/channels", alerts_api.ChannelList.as_view()),
    path("/channels/<int:pk>", alerts_api.ChannelDetail.as_view()),
    path("/channels/<int:pk>/test", alerts_api.ChannelTest.as_view()),
    path("/rules", alerts_api.RuleList.as_view()),
    path("/rules/<int:pk>", alerts_api.RuleDetail.as_view()),
    path("/messages", alerts_api.DeliveryList.as_view()),
    path("/messages/<int:pk>/resend", alerts_api.Resending.as_view()),
    path("/sla-misses", alerts_api.MissList.as_view()),
    path("/import", moving_api.Import.as_view()),
    path("/export/<kind>", moving_api.Export.as_view()),
    path("/history-imports", moving_api.HistoryList.as_view()),
    path("/history-imports/<int:pk>", moving_api.HistoryDetail.as_view()),
    path("/deployments/<int:number>/activate", deployments_api.Activation.as_view()),
    path("/deployments", deployments_api.DeploymentList.as_view()),
    path("/deployments/<int:number>", deployments_api.DeploymentDetail.as_view()),
    path("/setup", environments_api.SetupDetail.as_view()),
    path("/setup/suggestions", environments_api.Suggestions.as_view()),
    path("/environment", environments_api.VariableList.as_view()),
    path("/environment/<name>", environments_api.VariableDetail.as_view()),
]

urlpatterns = [
    path("airflow/<slug:org>/<slug:project>/api/", include("apps.airflow_api.urls")),
    path("api/orgs/<slug:org>/projects", projects_api.ProjectList.as_view()),
    path("api/orgs/<slug:org>/projects/<slug:project>", include(project_api)),
    path("healthz", healthz),
    path("", projects.project_list, name="projects"),
    path("p/<slug:org>/<slug:project>", include(project_pages)),
    path("organizations", accounts.organization_new, name="organization_new"),
    path("sign-in", accounts.SignIn.as_view(), name="sign_in"),
    path("sign-in/<secret>", accounts.follow_link, name="sign_in_link"),
    path("sign-out", accounts.SignOut.as_view(), name="sign_out"),
    path("account", accounts.account_page, name="account"),
]
handler404 = "dagyard.api.not_found"
