import { writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';

const { file, limitMs } = workerData;
const PAUSE_MS = 3000;

function end(place) {
  writeSync(2, `${file} has been stuck for ${limitMs} ms, in\n${place}\n`);
  process.kill(process.pid, 'SIGKILL');
}

async function findPlace() {
  setTimeout(() => end('native code, or a wait'), PAUSE_MS);
  const { Session } = await import('node:inspector');
  const session = new Session();
  const urls = new Map();
  const describe = ({ functionName, location }) =>
    `  ${functionName} ${urls.get(location.scriptId)}:${location.lineNumber + 1}`;
  session.connectToMainThread();
  session.on('Debugger.scriptParsed', ({ params }) => urls.set(params.scriptId, params.url));
  session.on('Debugger.paused', ({ params }) => end(params.callFrames.map(describe).join('\n')));
  session.post('Debugger.enable');
  session.post('Debugger.pause');
}

const timer = setTimeout(findPlace, limitMs);
parentPort.on('message', () => timer.refresh());
