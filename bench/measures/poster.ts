// A process that does nothing but post, with the broker's own HTTP library, until it is ended.
import { randomBytes } from 'node:crypto';
import { Pool } from 'undici';
import { inParallel } from '../../cluster/harness/wait.js';

const [url, width, size] = process.argv.slice(2);
const pool = new Pool(url!);
const request = { path: '/', method: 'POST', body: randomBytes(Number(size)) };
await inParallel(Infinity, Number(width), async () => (await pool.request(request)).body.dump());
