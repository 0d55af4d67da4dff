"""Run by clients.ci.ts, which sets STOMP_PORT."""
import os
import queue
import unittest

import stomp


class Collector(stomp.ConnectionListener):
    def __init__(self):
        self.frames = queue.Queue()

    def on_message(self, frame):
        self.frames.put(frame)

    on_error = on_message


class StompPy(unittest.TestCase):
    def round_trip(self, connection_class, ack):
        connection = connection_class([("127.0.0.1", int(os.environ["STOMP_PORT"]))])
        collector = Collector()
        connection.set_listener("", collector)
        connection.connect("guest", "guest", wait=True)
        destination = "/queue/" + connection_class.__name__
        transaction = connection.begin()
        connection.send(destination, "dropped", transaction=transaction)
        connection.abort(transaction)
        for body in ("één", "twee"):
            connection.send(destination, body, headers={"note": "a:b"})
        connection.subscribe(destination, id="s", ack="client", headers={"prefetch-count": 1})
        for body in ("één", "twee"):
            frame = collector.frames.get(timeout=20)
            self.assertEqual((frame.body, frame.headers["note"]), (body, "a:b"))
            ack(connection, frame.headers)
        connection.disconnect()

    def test_1_0(self):
        self.round_trip(stomp.Connection10, lambda c, headers: c.ack(headers["message-id"]))

    def test_1_1(self):
        self.round_trip(stomp.Connection11, lambda c, headers: c.ack(headers["message-id"], "s"))

    def test_1_2(self):
        self.round_trip(stomp.Connection12, lambda c, headers: c.ack(headers["ack"]))
