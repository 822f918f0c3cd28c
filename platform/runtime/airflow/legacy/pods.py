"""Airflow 1.10's parts of a pod. Today's KubernetesPodOperator takes whatever has `to_k8s_client_obj`."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any


def _model(kind: str, **fields: Any) -> Any:
    """From fields as the Kubernetes API spells them."""
    client = importlib.import_module("kubernetes.client")
    model = getattr(client, kind)
    if hasattr(model, "from_dict"):
        return model.from_dict(fields)
    return client.ApiClient()._ApiClient__deserialize_model(fields, model)


@dataclass
class Volume:
    name: str
    configs: dict[str, Any]

    def to_k8s_client_obj(self) -> Any:
        return _model("V1Volume", name=self.name, **self.configs)


@dataclass
class VolumeMount:
    name: str
    mount_path: str
    sub_path: str | None
    read_only: bool

    def to_k8s_client_obj(self) -> Any:
        return _model(
            "V1VolumeMount", name=self.name, mountPath=self.mount_path, subPath=self.sub_path, readOnly=self.read_only
        )


@dataclass
class Port:
    name: str | None = None
    container_port: int | None = None

    def to_k8s_client_obj(self) -> Any:
        return _model("V1ContainerPort", name=self.name, containerPort=self.container_port)


@dataclass
class PodRuntimeInfoEnv:
    name: str
    field_path: str

    def to_k8s_client_obj(self) -> Any:
        return _model("V1EnvVar", name=self.name, valueFrom={"fieldRef": {"fieldPath": self.field_path}})
