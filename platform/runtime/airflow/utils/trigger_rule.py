from dagyard_core.trigger_rules import TriggerRule

__all__ = ["TriggerRule"]
