import { spawnSync } from 'node:child_process';
import type { Browser } from 'playwright-core';

/** The `chromium` on the path, or the one that CHROMIUM names. Empty if there is none. */
export function chromiumPath(): string {
  return (
    process.env.CHROMIUM ?? spawnSync('sh', ['-c', 'command -v chromium']).stdout.toString().trim()
  );
}

/** It can reach loopback and `hosts`, and nothing else. */
export async function launchBrowser(...hosts: string[]): Promise<Browser> {
  // It is large, and most that ask for the path never launch.
  const { chromium } = await import('playwright-core');
  const reachable = ['127.0.0.1', 'localhost', ...hosts].map((host) => `EXCLUDE ${host}`);
  return chromium.launch({
    executablePath: chromiumPath(),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      `--host-resolver-rules=MAP * ~NOTFOUND, ${reachable.join(', ')}`,
    ],
  });
}
