"""Run by clients.ci.ts, which sets AMQP_PORT."""
import datetime
import decimal
import os
import unittest

import pika


class Pika(unittest.TestCase):
    def setUp(self):
        parameters = pika.ConnectionParameters("127.0.0.1", int(os.environ["AMQP_PORT"]))
        self.connection = pika.BlockingConnection(parameters)
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()
        self.queue = self.channel.queue_declare("", exclusive=True).method.queue

    def test_confirms_consumes_and_keeps_header_types(self):
        headers = {
            "big": 2**62,
            "bytes": b"\xff\x00",
            "price": decimal.Decimal("1.25"),
            "time": datetime.datetime(2024, 1, 2, 3, 4, 5),
            "nested": {"list": [1, "a", None, True]},
        }
        self.channel.confirm_delivery()
        self.channel.queue_bind(self.queue, "amq.topic", "pika.*")
        self.channel.basic_publish("amq.topic", "pika.one", b"body", pika.BasicProperties(headers=headers))
        self.channel.basic_qos(prefetch_count=1)
        method, properties, body = next(self.channel.consume(self.queue, inactivity_timeout=20))
        self.assertEqual((method.routing_key, properties.headers, body), ("pika.one", headers, b"body"))
        self.channel.basic_ack(method.delivery_tag)
        self.assertEqual(self.channel.cancel(), 0)

    def test_unroutable(self):
        self.channel.confirm_delivery()
        with self.assertRaises(pika.exceptions.UnroutableError):
            self.channel.basic_publish("amq.direct", "nowhere", b"", mandatory=True)

    def test_transaction(self):
        self.channel.tx_select()
        self.channel.basic_publish("", self.queue, b"dropped")
        self.channel.tx_rollback()
        self.channel.basic_publish("", self.queue, b"kept")
        self.channel.tx_commit()
        bodies = [self.channel.basic_get(self.queue, auto_ack=True)[2] for _ in range(2)]
        self.assertEqual(bodies, [b"kept", None])

    def test_channel_error(self):
        with self.assertRaises(pika.exceptions.ChannelClosedByBroker) as caught:
            self.channel.queue_declare("missing", passive=True)
        self.assertEqual(caught.exception.reply_code, 404)
