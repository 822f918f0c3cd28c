import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent


class Moody(BaseTrigger):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def serialize(self):
        return "deferral_timeout_and_failure_trigger.Moody", {"how": self.how}

    async def run(self):
        if self.how == "raise":
            raise ValueError("no")
        await asyncio.sleep(600 if self.how == "never" else 0)
        yield TriggerEvent({"how": self.how})
