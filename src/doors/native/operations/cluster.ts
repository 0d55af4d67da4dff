import { operations } from '../operation.js';

export const CLUSTER = operations({
  GetStatus: async (broker) => ({
    user: broker.user,
    homeNamespace: broker.homeNamespace,
    status: await broker.cluster.status(),
  }),
  AddMember: ({ cluster }, request) => cluster.addMember(request.name, request.peerAddress),
  RemoveMember: (broker, { name }) => broker.cluster.removeMember(name),
  TransferLeader: ({ cluster }, { name }) => cluster.transferLeader(name),
});
