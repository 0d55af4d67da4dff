import type { Members } from '../../../model/members.js';
import type { Broker } from '../../../model/broker.js';
import type { Ref } from '../../../model/names.js';
import { everyPage } from '../../../model/pages.js';
import { type ErrorName, KafkaError } from '../errors.js';
import type { Coordinator } from './coordinator.js';
import { isKafkaProtocol } from './group.js';
import { Leadership } from './leadership.js';

const SERVICE = 'kafka.groups';

type Method = keyof Coordinator;

interface Request {
  readonly method: Method;
  readonly args: readonly unknown[];
}

/** Only the model's errors cross between members by themselves. */
type Answer = { readonly result: unknown } | { readonly kind: ErrorName; readonly message: string };

/**
 * Reaches the coordinator from any member. A client cannot choose between the workers that share a
 * port, so a request that lands elsewhere is passed on and not turned away.
 */
export class CoordinatorLink {
  readonly #leadership: Leadership;
  #coordinator: Promise<Coordinator> | undefined;

  constructor(
    private readonly system: Broker,
    private readonly members: Members,
  ) {
    this.#leadership = new Leadership(system.cluster, () => void this.#resume().catch(() => {}));
    members.serve(SERVICE, (request) => this.#serve(request as Request));
  }

  async call<Name extends Method>(
    method: Name,
    ...args: Parameters<Coordinator[Name]>
  ): Promise<Awaited<ReturnType<Coordinator[Name]>>> {
    const { leader } = await this.#leadership.check();
    if (leader === '')
      throw new KafkaError('COORDINATOR_NOT_AVAILABLE', 'The cluster has no leader.');
    const answer = (await this.members.call(leader, SERVICE, { method, args })) as Answer;
    if ('kind' in answer) throw new KafkaError(answer.kind, answer.message);
    return answer.result as Awaited<ReturnType<Coordinator[Name]>>;
  }

  close(): void {
    this.#leadership.close();
  }

  /** Loads the groups that have members, so that those time out even if nobody asks for them again. */
  async #resume(): Promise<void> {
    const { system } = this;
    for (const { name: namespace } of await system.listNamespaces()) {
      for await (const page of everyPage((after) => system.listGroups(namespace, { after }))) {
        for (const { name, members, protocol } of page)
          if (members > 0 && isKafkaProtocol(protocol)) await this.#load({ namespace, name });
      }
    }
  }

  /** The first try fails if the former coordinator's last write comes in between. */
  async #load(group: Ref): Promise<void> {
    const describe = (): Promise<unknown> => this.#serve({ method: 'describe', args: [group] });
    await describe()
      .catch(describe)
      .catch(() => {});
  }

  async #serve({ method, args }: Request): Promise<Answer> {
    const coordinator = await (this.#coordinator ??= import('./coordinator.js').then(
      ({ Coordinator }) => new Coordinator(this.system, this.#leadership),
    ));
    try {
      return { result: await Reflect.apply(coordinator[method], coordinator, args) };
    } catch (error) {
      if (error instanceof KafkaError) return { kind: error.kind, message: error.message };
      throw error;
    }
  }
}
