import * as api from '#gen/api';
import { operation } from '../operation.js';
import type { Operations } from '../operation.js';

export const CLUSTER: Operations = {
  GetStatus: operation(api.GetStatusRequest, api.GetStatusResponse, async (broker) => ({
    user: broker.user,
    homeNamespace: broker.homeNamespace,
    status: await broker.cluster.status(),
  })),
  AddMember: operation(api.AddMemberRequest, api.AddMemberResponse, ({ cluster }, request) =>
    cluster.addMember(request.name, request.peerAddress),
  ),
  RemoveMember: operation(api.RemoveMemberRequest, api.RemoveMemberResponse, (broker, { name }) =>
    broker.cluster.removeMember(name),
  ),
  TransferLeader: operation(
    api.TransferLeaderRequest,
    api.TransferLeaderResponse,
    ({ cluster }, { name }) => cluster.transferLeader(name),
  ),
};
