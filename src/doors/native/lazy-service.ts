import type { MethodDefinition, Server, UntypedHandleCall } from '@grpc/grpc-js';

export type ServiceHost = Pick<Server, 'addService'>;

interface Method extends MethodDefinition<unknown, unknown> {
  readonly handle: UntypedHandleCall;
}

/** Registers methods, given by path and kind, whose code `add` loads only when one is first called. */
export function addLazily(
  server: Server,
  kinds: Record<string, string>,
  add: (host: ServiceHost) => void,
): void {
  const methods = new Map<string, Method>();
  const host: ServiceHost = {
    addService(service, handlers) {
      for (const [name, method] of Object.entries(service)) {
        const handle = handlers[name] ?? handlers[method.originalName ?? ''];
        if (handle) methods.set(method.path, { ...method, handle });
      }
    },
  };
  const methodAt = (path: string): Method => {
    if (methods.size === 0) add(host);
    return methods.get(path)!;
  };
  for (const [path, kind] of Object.entries(kinds)) {
    server.register(
      path,
      (...args: unknown[]): void => Reflect.apply(methodAt(path).handle, undefined, args),
      (response: unknown) => methodAt(path).responseSerialize(response),
      (request) => methodAt(path).requestDeserialize(request),
      kind,
    );
  }
}
