"""The sandbox's side of `dagyard_sandbox.chore`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dagyard_core import wire
from dagyard_runner import environment


def serve(work: Callable[..., Any]) -> None:
    """`work` gets the descriptor of the output, if there is one, and the request's fields."""
    environment.receive(control := environment.control_socket())
    request, (reply, *output) = environment.handed(control)
    with open(reply, "wb") as file:
        file.write(wire.encode(vars(work(*output, **request))))
