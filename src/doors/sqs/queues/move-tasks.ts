import type { Redrive } from '#gen/api';
import { RedriveState } from '#gen/api';
import { hasCode } from '../../../model/errors.js';
import { LIMITS } from '../../../model/limits.js';
import type { Ref } from '../../../model/names.js';
import { everyPage, pageOf } from '../../../model/pages.js';
import { arnOf, nameInArn, queueUrl } from '../addresses.js';
import type { Call, Result } from '../call.js';
import { refTo } from '../call.js';
import { AwsError, invalid } from '../errors.js';
import { afterOf, tokenOf } from '../paging.js';
import { isFifoQueue } from './queue.js';
import { queueRef } from './queues.js';
import { deadLetterQueueOf } from './redrive-policy.js';

export async function listDeadLetterSourceQueues(call: Call): Promise<Result> {
  const limit = call.params.integer('MaxResults', 1, LIMITS.pageSize) ?? LIMITS.pageSize;
  const target = await call.broker.getSubscription(queueRef(call));
  const sources = await sourcesOf(call, target);
  const { items, next } = pageOf(sources, (name) => name, afterOf(call.params), limit);
  return { queueUrls: items.map((name) => queueUrl(call, name)), NextToken: tokenOf(next) };
}

export async function startMessageMoveTask(call: Call): Promise<Result> {
  const { params, broker } = call;
  const source = refIn(call, 'SourceArn');
  const target = params.text('DestinationArn') ? refIn(call, 'DestinationArn') : undefined;
  const maxPerSecond = params.integer('MaxNumberOfMessagesPerSecond', 1, 500);
  const { subscription, stats } = await found('SourceArn', broker.describeSubscription(source));
  const isDeadLetterQueue = (await sourcesOf(call, source)).length > 0;
  if (stats.parked === 0 && !isDeadLetterQueue) {
    throw invalid('The source queue must be the dead-letter target of some queue.');
  }
  if (target) {
    const destination = await found('DestinationArn', broker.getSubscription(target));
    if (isFifoQueue(destination) !== isFifoQueue(subscription)) {
      throw invalid('The source and the destination must be of the same kind, FIFO or standard.');
    }
  }
  // Any other queue gives up only its parked messages.
  const everything = target !== undefined && isDeadLetterQueue;
  const redrive = await broker
    .redrive(source, { targetSubscription: target?.name, everything, maxPerSecond })
    .catch((error: unknown) => {
      throw hasCode(error, 'PRECONDITION', 'CONFLICT') ? invalid(error.message) : error;
    });
  return { TaskHandle: handleOf(source, redrive) };
}

export async function listMessageMoveTasks(call: Call): Promise<Result> {
  const { params, broker, region } = call;
  const source = refIn(call, 'SourceArn');
  const limit = params.integer('MaxResults', 1, 10) ?? 1;
  const { diagnosis } = await found('SourceArn', broker.describeSubscription(source));
  const Results = diagnosis.redrives.slice(0, limit).map((redrive) => {
    const { targetSubscription: target, skipped } = redrive;
    const Status = statusOf(redrive);
    return {
      TaskHandle: Status === 'RUNNING' ? handleOf(source, redrive) : undefined,
      Status,
      SourceArn: arnOf('sqs', region, source.name),
      DestinationArn: target ? arnOf('sqs', region, target) : undefined,
      MaxNumberOfMessagesPerSecond: Math.ceil(redrive.maxPerSecond) || undefined,
      ApproximateNumberOfMessagesMoved: redrive.moved,
      ApproximateNumberOfMessagesToMove: redrive.total,
      FailureReason:
        Status === 'FAILED'
          ? `${skipped} messages stayed, as their destination is unknown, gone or full.`
          : undefined,
      StartedTimestamp: redrive.startTime,
    };
  });
  return { Results };
}

export async function cancelMessageMoveTask(call: Call): Promise<Result> {
  const { params, broker } = call;
  const handle = Buffer.from(params.required('TaskHandle'), 'base64url').toString();
  const [, id, name] = /^(\d+):(.+)$/s.exec(handle) ?? [];
  const noTask = new AwsError('ResourceNotFoundException', 'TaskHandle names no running task.');
  if (name === undefined) throw noTask;
  const source = refTo(call, name);
  const { diagnosis } = await found('TaskHandle', broker.describeSubscription(source));
  const task = diagnosis.redrives.find((redrive) => redrive.id === Number(id));
  if (!task || statusOf(task) !== 'RUNNING') throw noTask;
  const { moved } = await broker.cancelRedrive(source, { id: task.id }).catch((error: unknown) => {
    throw hasCode(error, 'NOT_FOUND', 'PRECONDITION') ? noTask : error;
  });
  return { ApproximateNumberOfMessagesMoved: moved };
}

async function sourcesOf({ broker }: Call, target: Ref): Promise<string[]> {
  const names: string[] = [];
  for await (const page of everyPage((after) =>
    broker.listSubscriptions(target.namespace, { after }),
  ))
    for (const { subscription } of page)
      if (deadLetterQueueOf(subscription) === target.name) names.push(subscription.name);
  return names;
}

function statusOf({ state, skipped }: Redrive): string {
  if (state === RedriveState.REDRIVE_STATE_RUNNING) return 'RUNNING';
  if (state === RedriveState.REDRIVE_STATE_CANCELLED) return 'CANCELLED';
  return skipped > 0 ? 'FAILED' : 'COMPLETED';
}

function handleOf(source: Ref, redrive: Redrive): string {
  return Buffer.from(`${redrive.id}:${source.name}`).toString('base64url');
}

function refIn(call: Call, parameter: string): Ref {
  return refTo(call, nameInArn('sqs', call.params.required(parameter), parameter));
}

function found<Value>(parameter: string, lookup: Promise<Value>): Promise<Value> {
  return lookup.catch((error: unknown) => {
    if (!hasCode(error, 'NOT_FOUND')) throw error;
    throw new AwsError('ResourceNotFoundException', `The queue of ${parameter} does not exist.`);
  });
}
