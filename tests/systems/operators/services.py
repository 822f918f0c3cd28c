from airflow.contrib.hooks.aws_hook import AwsHook
from airflow.hooks.S3_hook import S3Hook
from airflow.operators.http_operator import SimpleHttpOperator
from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.slack.operators.slack_webhook import SlackWebhookOperator

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator

with DAG("http", schedule=None, default_args={"http_conn_id": "api"}):
    call = SimpleHttpOperator(
        task_id="call", endpoint="orders/{{ ds }}", data="a=1", response_filter=lambda reply: reply.json()["path"]
    )
    HttpSensor(task_id="ready", endpoint="ready", poke_interval=0.1) >> call


def alert(context):
    text = f"{context['ti'].task_id} failed: {context['exception']}"
    SlackWebhookOperator(task_id="alert", slack_webhook_conn_id="slack", message=text).execute(context)


with DAG("slack", schedule=None):
    BashOperator(task_id="fails", bash_command="exit 4", on_failure_callback=alert)

with DAG("s3", schedule=None):

    @task
    def put():
        S3Hook().load_string("a,b", "in/day.csv", "lake", replace=True)

    @task
    def get():
        return AwsHook().get_client_type("s3").get_object(Bucket="lake", Key="in/day.csv")["Body"].read().decode()

    (
        S3CreateBucketOperator(task_id="bucket", bucket_name="lake")
        >> put()
        >> S3KeySensor(task_id="wait", bucket_key="s3://lake/in/*", wildcard_match=True)
        >> get()
    )
