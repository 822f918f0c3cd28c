echo "The run for {{ ts }} got as far as: {{ ti.xcom_pull(task_ids='count') }}"
