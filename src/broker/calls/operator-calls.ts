import { MessageState, type Policy } from '#gen/api';
import { ChangeSlots, Scope } from '#gen/operating';
import { checkAtMost, checkEnum, checkText, checkWhole, invalid } from '../../model/checks.js';
import { needsUpgrade } from '../../model/feature-level.js';
import { LIMITS } from '../../model/limits.js';
import { checkName, DEFAULT_NAMESPACE, notFound, type Ref } from '../../model/names.js';
import type { PolicyCalls } from '../../model/policies.js';
import type { ChosenMessages, Search, SearchCalls, SearchStep } from '../../model/search.js';
import {
  decodePolicies,
  encodePolicies,
  policiesDocument,
  PolicyBook,
} from '../../state/policies/policy-book.js';
import { completePolicy } from '../operator/policy-settings.js';
import { sweepPolicies } from '../operator/policy-sweep.js';
import { searchBacklog } from '../operator/search.js';
import { checkPredicate, completeRef } from '../settings.js';
import { NamespaceCalls } from './namespace-calls.js';

const POLICIES_MAX = 1000;
/** Each is a step for each character of a name that is matched against a namespace's policies. */
const PATTERN_STATES_MAX = 50_000;
const IDS_MAX = 100;

/** A connection's calls on policies, and on single messages. */
export abstract class OperatorCalls extends NamespaceCalls implements PolicyCalls, SearchCalls {
  async listPolicies(namespace: string): Promise<Policy[]> {
    return decodePolicies(await this.getDocument(policiesDocument(namespace || DEFAULT_NAMESPACE)));
  }

  async setPolicy(given: Policy): Promise<boolean> {
    const policy = completePolicy(given);
    if (this.sequencer.core.isLevel1) throw needsUpgrade('policy');
    let created = false;
    await this.changePolicies(policy, (others, exists) => {
      const all = [...others, policy];
      created = !exists;
      this.bookOf(all);
      return all;
    });
    return created;
  }

  async deletePolicy(given: Ref): Promise<void> {
    const ref = completeRef('policy', given);
    await this.changePolicies(ref, (others, exists) => {
      if (!exists) throw notFound('policy', ref);
      return others;
    });
  }

  async findMessages(subscription: Ref, search: Search): Promise<SearchStep> {
    const { ids, state, filter, text } = search.selector;
    checkWhole('maxMessages', search.maxMessages, 1, LIMITS.pageSize);
    checkEnum('state', state, MessageState);
    checkAtMost('ids', 'The search', ids.length, IDS_MAX, 'ids');
    if (ids.includes('')) throw invalid('ids', 'one of them is empty');
    for (const each of [...ids, text]) checkText('selector', each, LIMITS.keyBytes);
    if (filter) checkPredicate(filter);
    const ref = completeRef('subscription', subscription);
    const queue = await this.lookUp({}, ({ catalog }) => catalog.served(ref));
    return searchBacklog(this.sequencer.core, queue, search);
  }

  async changeMessages(subscription: Ref, chosen: ChosenMessages): Promise<number> {
    const {
      messages,
      deletes,
      targetSubscription,
      scopes = [{ namespace: '*', name: '*' }],
    } = chosen;
    const { sequencer } = this;
    if (sequencer.core.isLevel1) throw needsUpgrade('selector');
    checkAtMost('messages', 'The request', messages.length, LIMITS.pageSize, 'messages');
    if (targetSubscription) checkName('subscription', targetSubscription);
    const authority = sequencer.authority();
    const command = new ChangeSlots({
      ...completeRef('subscription', subscription),
      positions: messages.map(({ position }) => position),
      ids: messages.map(({ id }) => id),
      deletes,
      targetSubscription,
      scopes: scopes.map(({ namespace, name }) => new Scope({ namespace, name })),
    });
    let total = 0;
    do {
      const { done, changed } = await sequencer.run('changeSlots', command, authority);
      total += changed;
      command.positions.splice(0, done);
      command.ids.splice(0, done);
    } while (command.positions.length > 0);
    return total;
  }

  /** Throws if they are too many for one namespace. */
  protected bookOf(all: readonly Policy[]): PolicyBook {
    checkAtMost('policy', 'The namespace', all.length, POLICIES_MAX, 'policies');
    // Ties go to the first by name.
    const book = new PolicyBook(all.toSorted((a, b) => (a.name < b.name ? -1 : 1)));
    checkAtMost('pattern', 'The namespace', book.size, PATTERN_STATES_MAX, 'terms in its patterns');
    return book;
  }

  private async changePolicies(
    { namespace, name }: Ref,
    change: (others: Policy[], exists: boolean) => Policy[],
  ): Promise<void> {
    await this.changeDocument(policiesDocument(namespace), (bytes) => {
      const current = decodePolicies(bytes);
      const others = current.filter((each) => each.name !== name);
      return encodePolicies(change(others, others.length < current.length));
    });
    await sweepPolicies(this.sequencer.core, namespace);
  }
}
