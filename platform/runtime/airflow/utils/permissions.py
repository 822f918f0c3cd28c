"""The names that a DAG's `access_control` is written with. It has no effect here."""

ACTION_CAN_CREATE, ACTION_CAN_READ = "can_create", "can_read"
ACTION_CAN_EDIT, ACTION_CAN_DELETE = "can_edit", "can_delete"
ACTION_CAN_ACCESS_MENU = "menu_access"
DAG_ACTIONS = {ACTION_CAN_READ, ACTION_CAN_EDIT, ACTION_CAN_DELETE}
RESOURCE_DAG, RESOURCE_DAG_RUN, RESOURCE_WEBSITE = "DAGs", "DAG Runs", "Website"
