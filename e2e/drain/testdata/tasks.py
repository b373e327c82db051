"""A Celery app. Run as a script, it sends so many tasks a second until stopped."""

import os
import sys
import time

from celery import Celery

app = Celery(broker=os.environ["BROKER_URL"])


@app.task(name="work")
def work(seconds: float) -> None:
    """Keep a worker busy."""
    time.sleep(seconds)


def send(rate: float, seconds: float) -> None:
    """Send tasks that each take so many seconds."""
    due = time.monotonic()
    while True:
        work.delay(seconds)
        due += 1 / rate
        time.sleep(max(due - time.monotonic(), 0))


if __name__ == "__main__":
    send(float(sys.argv[1]), float(sys.argv[2]))
