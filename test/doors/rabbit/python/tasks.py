"""The Celery application of test_celery.py."""
import os
import time

from celery import Celery

app = Celery("tasks", broker=f"amqp://127.0.0.1:{os.environ['AMQP_PORT']}//", backend="rpc://")
app.conf.task_acks_late = True
app.conf.worker_prefetch_multiplier = 1


@app.task
def add(a, b):
    return a + b


@app.task(bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return self.request.retries


@app.task
def now():
    return time.time()
