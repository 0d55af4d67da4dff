import { invalid, operations } from '../operation.js';

export const USERS = operations({
  SetUser: async ({ users }, { user }) => {
    if (!user) throw invalid('user', 'The request needs its user field.');
    return { user: await users.set(user) };
  },
  ListUsers: async ({ users }) => ({
    users: await users.list(),
  }),
  DeleteUser: ({ users }, { name }) => users.delete(name),
  AddCredential: ({ users }, request) => users.addCredential(request.user, request),
  FindCredential: async ({ users }, request) => ({
    credential: await users.findCredential(request.user, request),
  }),
  RemoveCredential: ({ users }, { user, id }) => users.removeCredential(user, id),
});
