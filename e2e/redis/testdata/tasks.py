"""A Celery app. Run as a script, it sends one task for each JSON object of options.

Beside Celery's own options, "naive_eta" is a number of seconds from now, sent as a
time without a zone.
"""

import json
import os
import sys
import time
from datetime import datetime, timedelta, timezone
from typing import Any

from celery import Celery
from kombu import Exchange, Queue

app = Celery(broker=os.environ["BROKER_URL"])
app.conf.broker_transport_options = json.loads(os.environ["TRANSPORT_OPTIONS"])
app.conf.task_queues = [
    Queue("media", Exchange("topics", type="topic"), routing_key="media.#"),
    Queue("reports", Exchange("office", type="direct"), routing_key="monthly"),
]


@app.task(name="linger", acks_late=True)
def linger() -> None:
    """Keep a worker busy for longer than any test."""
    time.sleep(3600)


def send(options: dict[str, Any]) -> None:
    """Send one task."""
    if "naive_eta" in options:
        eta = datetime.now(timezone.utc) + timedelta(seconds=options.pop("naive_eta"))
        options["eta"] = eta.replace(tzinfo=None)
    linger.apply_async(**options)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        send(json.loads(argument))
