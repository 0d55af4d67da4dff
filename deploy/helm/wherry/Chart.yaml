apiVersion: v2
name: wherry
description: A Raft-replicated message broker that speaks gRPC, Google Pub/Sub, AMQP, STOMP, SQS and SNS
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.27.0-0'
