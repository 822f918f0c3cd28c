"""The limits that both sides of the sandbox know. docs/reference/limits.md lists them for users."""

MB = 1024 * 1024

ID_LENGTH = 250
KEY_LENGTH = 512
ASSET_NAME_BYTES = 1500
EVENTS_OF_A_TRY = 1000
ROWS_OF_A_QUERY = 100_000
TASKS_IN_A_DAG = 20_000
BACKFILL_DATES = 20_000
MAP_LENGTH = 100_000
XCOM_BYTES = 100 * MB
MAIL_BYTES = 20 * MB
MAIL_RECIPIENTS = 100
TASK_PROCESSES = 1024  # Threads count too.
SANDBOX_PROCESSES = 4096
STORAGE_SLACK = 5000 * MB  # This far past its quota, an organization runs nothing.
SECRET_BYTES = 10 * MB
# An XCom travels as a JSON string, and escaping can double it.
MESSAGE_BYTES = 2 * XCOM_BYTES + MB
# Every count and weight is stored in a 32-bit column, with room to add to it.
INTEGER = 2**30
