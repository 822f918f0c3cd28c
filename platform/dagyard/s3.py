"""Storage in an S3 bucket. Its endpoint, region and credentials come from AWS's usual settings."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.conf import settings
from django.core.files import File
from storages.backends.s3 import S3Storage

from dagyard import outside
from dagyard.storage import Store, failures


def _failures() -> AbstractContextManager[None]:
    return failures(Boto3Error, BotoCoreError, ClientError, OSError)


class BucketStorage(Store, S3Storage):  # type: ignore[misc]
    def __init__(self) -> None:
        name, folder = outside.bucket() or ("", "")
        patience = Config(connect_timeout=3, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 2})
        S3Storage.__init__(self, bucket_name=name, location=folder, client_config=patience, use_threads=False)

    def save(self, name: str | None, content: IO[Any], max_length: int | None = None) -> str:
        with _failures():
            return super().save(name, content, max_length)

    def open(self, name: str, mode: str = "rb") -> File[Any]:
        """All of it is fetched now, so that no later read can fail."""
        with _failures():
            copy = tempfile.TemporaryFile(dir=settings.DATA.root)  # noqa: SIM115
            S3Storage.open(self, name, mode).obj.download_fileobj(copy, Config=self.transfer_config)
            copy.seek(0)
            return File(copy, name)

    def delete(self, name: str) -> None:
        with _failures():
            super().delete(name)

    def files(self, folder: str) -> Iterator[tuple[str, int]]:
        top = f"{self.location}/".lstrip("/")
        with _failures():
            for each in self.bucket.objects.filter(Prefix=top + f"{folder}/".lstrip("/")):
                yield each.key.removeprefix(top), each.size
