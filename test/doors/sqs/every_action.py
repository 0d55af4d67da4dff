"""Runs every action through boto3 or the AWS CLI, and prints what it covered.

Usage: every_action.py boto3|cli ENDPOINT
"""
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError

tool, endpoint = sys.argv[1:]
used = {"sqs": set(), "sns": set()}
clients = {service: boto3.client(service, endpoint_url=endpoint) for service in used}
TEXT = ' <a href="x">&amp; ]]> {"c":"\\n"} %41+\r\n\r\t é 👩‍👧 '
ATTRIBUTES = {"note": {"DataType": "String", "StringValue": TEXT}}


class Refused(Exception):
    pass


def call(service, action, **params):
    used[service].add(action)
    if tool == "boto3":
        try:
            return getattr(clients[service], xform_name(action))(**params)
        except ClientError as error:
            raise Refused(str(error))
    command = ["aws", service, xform_name(action, "-"), "--endpoint-url", endpoint]
    done = subprocess.run([*command, "--cli-input-json", json.dumps(params)], capture_output=True, text=True)
    if done.returncode:
        raise Refused(done.stderr)
    return json.loads(done.stdout or "{}")


def sqs(action, **params):
    return call("sqs", action, **params)


def sns(action, **params):
    return call("sns", action, **params)


def equal(actual, expected):
    assert actual == expected, f"{actual!r} is not {expected!r}"


def refused(code, action, **params):
    try:
        sqs(action, **params)
    except Refused as error:
        assert f"({code})" in str(error), error
    else:
        raise AssertionError(f"{action} was not refused")


def new_queue(name, **attributes):
    url = sqs("CreateQueue", QueueName=f"{tool}-{name}", Attributes=attributes)["QueueUrl"]
    return url, f"arn:aws:sqs:eu-west-1:000000000000:{tool}-{name}"


def receive(url):
    return sqs("ReceiveMessage", QueueUrl=url, MaxNumberOfMessages=10, MessageAttributeNames=["All"])["Messages"]


def queues():
    url, arn = new_queue("settings")
    equal(sqs("GetQueueUrl", QueueName=f"{tool}-settings")["QueueUrl"], url)
    equal(sqs("ListQueues", QueueNamePrefix=f"{tool}-set")["QueueUrls"], [url])
    sqs("SetQueueAttributes", QueueUrl=url, Attributes={"DelaySeconds": "5"})
    sqs("AddPermission", QueueUrl=url, Label="a", AWSAccountIds=["111122223333"], Actions=["*"])
    sqs("RemovePermission", QueueUrl=url, Label="a")
    attributes = sqs("GetQueueAttributes", QueueUrl=url, AttributeNames=["QueueArn", "DelaySeconds", "Policy"])
    equal(attributes["Attributes"], {"QueueArn": arn, "DelaySeconds": "5"})
    sqs("TagQueue", QueueUrl=url, Tags={"a": "1", "b": "2"})
    sqs("UntagQueue", QueueUrl=url, TagKeys=["a"])
    equal(sqs("ListQueueTags", QueueUrl=url)["Tags"], {"b": "2"})
    sqs("DeleteQueue", QueueUrl=url)
    refused("AWS.SimpleQueueService.NonExistentQueue", "PurgeQueue", QueueUrl=url)


def messages():
    url, _ = new_queue("messages", VisibilityTimeout="600")
    sqs("SendMessage", QueueUrl=url, MessageBody=TEXT, MessageAttributes=ATTRIBUTES)
    sqs("SendMessageBatch", QueueUrl=url, Entries=[{"Id": body, "MessageBody": body} for body in "ab"])
    first, *others = receive(url)
    equal((first["Body"], first["MessageAttributes"]), (TEXT, ATTRIBUTES))
    sqs("ChangeMessageVisibility", QueueUrl=url, ReceiptHandle=first["ReceiptHandle"], VisibilityTimeout=900)
    sqs("DeleteMessage", QueueUrl=url, ReceiptHandle=first["ReceiptHandle"])
    entries = [{"Id": message["Body"], "ReceiptHandle": message["ReceiptHandle"]} for message in others]
    changed = sqs("ChangeMessageVisibilityBatch", QueueUrl=url, Entries=[{**entry, "VisibilityTimeout": 0} for entry in entries])
    equal(changed["Successful"], [{"Id": "a"}, {"Id": "b"}])
    equal(sqs("DeleteMessageBatch", QueueUrl=url, Entries=entries[:1])["Successful"], [{"Id": "a"}])
    equal([message["Body"] for message in receive(url)], ["b"])
    sqs("PurgeQueue", QueueUrl=url)


def move_tasks():
    dead, dead_arn = new_queue("dead")
    url, arn = new_queue("source", RedrivePolicy=json.dumps({"deadLetterTargetArn": dead_arn, "maxReceiveCount": 1}))
    equal(sqs("ListDeadLetterSourceQueues", QueueUrl=dead)["queueUrls"], [url])
    # Debian 12's releases are older than move tasks.
    if not hasattr(clients["sqs"], "start_message_move_task"):
        return
    for _ in range(6):
        clients["sqs"].send_message_batch(QueueUrl=dead, Entries=[{"Id": id, "MessageBody": id} for id in "0123456789"])
    task = sqs("StartMessageMoveTask", SourceArn=dead_arn, DestinationArn=arn, MaxNumberOfMessagesPerSecond=1)
    sqs("CancelMessageMoveTask", TaskHandle=task["TaskHandle"])
    equal(sqs("ListMessageMoveTasks", SourceArn=dead_arn)["Results"][0]["Status"], "CANCELLED")


def topics():
    url, arn = new_queue("subscriber")
    topic = sns("CreateTopic", Name=tool, Tags=[{"Key": "a", "Value": "1"}])["TopicArn"]
    assert {"TopicArn": topic} in sns("ListTopics")["Topics"]
    sns("SetTopicAttributes", TopicArn=topic, AttributeName="DisplayName", AttributeValue="Orders")
    equal(sns("GetTopicAttributes", TopicArn=topic)["Attributes"]["DisplayName"], "Orders")
    sns("TagResource", ResourceArn=topic, Tags=[{"Key": "b", "Value": "2"}])
    sns("UntagResource", ResourceArn=topic, TagKeys=["a"])
    equal(sns("ListTagsForResource", ResourceArn=topic)["Tags"], [{"Key": "b", "Value": "2"}])
    subscription = sns("Subscribe", TopicArn=topic, Protocol="sqs", Endpoint=arn)["SubscriptionArn"]
    [listed] = sns("ListSubscriptionsByTopic", TopicArn=topic)["Subscriptions"]
    assert listed in sns("ListSubscriptions")["Subscriptions"]
    sns("Publish", TopicArn=topic, Message=TEXT)
    sns("SetSubscriptionAttributes", SubscriptionArn=subscription, AttributeName="RawMessageDelivery", AttributeValue="true")
    equal(sns("GetSubscriptionAttributes", SubscriptionArn=subscription)["Attributes"]["RawMessageDelivery"], "true")
    sns("PublishBatch", TopicArn=topic, PublishBatchRequestEntries=[{"Id": "a", "Message": TEXT, "MessageAttributes": ATTRIBUTES}])
    sns("Unsubscribe", SubscriptionArn=subscription)
    sns("DeleteTopic", TopicArn=topic)
    wrapped, raw = receive(url)
    equal((json.loads(wrapped["Body"])["Message"], raw["Body"], raw["MessageAttributes"]), (TEXT, TEXT, ATTRIBUTES))


with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda scenario: scenario(), [topics, queues, messages, move_tasks]))
known = set(clients["sqs"].meta.service_model.operation_names)
print(json.dumps({"sqsLeftOut": sorted(known - used["sqs"]), "sns": len(used["sns"])}))
