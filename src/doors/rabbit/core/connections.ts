import type { Connection } from './connection.js';

/** A door's open connections. */
export class Connections {
  readonly #open = new Set<Connection>();

  add(connection: Connection): void {
    this.#open.add(connection);
    void connection.closed.then(() => this.#open.delete(connection));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open].map((connection) => connection.stop()));
  }
}
