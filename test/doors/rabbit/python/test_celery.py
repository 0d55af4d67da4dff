"""Run by clients.ci.ts, which sets AMQP_PORT."""
import subprocess
import sys
import time
import unittest

import tasks


class CeleryWorker(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency", "1"]
        worker = subprocess.Popen(command)
        cls.addClassCleanup(worker.wait)
        cls.addClassCleanup(worker.terminate)

    def test_result(self):
        self.assertEqual(tasks.add.delay(2, 3).get(timeout=30), 5)

    def test_retry(self):
        self.assertEqual(tasks.flaky.delay().get(timeout=30), 2)

    def test_countdown(self):
        start = time.time()
        self.assertGreaterEqual(tasks.now.apply_async(countdown=1).get(timeout=30), start + 0.9)

    def test_waiting_tasks_do_not_use_up_the_prefetch(self):
        for _ in range(3):
            tasks.now.apply_async(countdown=3600)
        self.assertEqual(tasks.add.delay(1, 1).get(timeout=30), 2)

    def test_worker_answers_a_broadcast(self):
        tasks.add.delay(0, 0).get(timeout=30)
        [reply] = tasks.app.control.ping(timeout=30, limit=1)
        self.assertEqual(list(reply.values()), [{"ok": "pong"}])
