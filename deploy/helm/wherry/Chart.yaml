apiVersion: v2
name: wherry
description: A Raft-replicated broker of queues and streams for gRPC, Kafka, AMQP, STOMP, Google Pub/Sub, SQS and SNS clients
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.27.0-0'
