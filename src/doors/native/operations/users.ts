import * as api from '#gen/api';
import { invalid, operation, type Operations } from '../operation.js';

export const USERS: Operations = {
  SetUser: operation(api.SetUserRequest, api.SetUserResponse, async ({ users }, { user }) => {
    if (!user) throw invalid('user', 'The request needs its user field.');
    return { user: await users.set(user) };
  }),
  ListUsers: operation(api.ListUsersRequest, api.ListUsersResponse, async ({ users }) => ({
    users: await users.list(),
  })),
  DeleteUser: operation(api.DeleteUserRequest, api.DeleteUserResponse, ({ users }, { name }) =>
    users.delete(name),
  ),
  AddCredential: operation(
    api.AddCredentialRequest,
    api.AddCredentialResponse,
    ({ users }, request) => users.addCredential(request.user, request),
  ),
  FindCredential: operation(
    api.FindCredentialRequest,
    api.FindCredentialResponse,
    async ({ users }, request) => ({
      credential: await users.findCredential(request.user, request),
    }),
  ),
  RemoveCredential: operation(
    api.RemoveCredentialRequest,
    api.RemoveCredentialResponse,
    ({ users }, { user, id }) => users.removeCredential(user, id),
  ),
};
