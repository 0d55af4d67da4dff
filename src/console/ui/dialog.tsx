import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { hasCode } from '../api/call.js';
import { useLogin } from '../login.js';
import { Notice } from './states.js';

interface DialogProps {
  title: string;
  /** The label of the button that submits. */
  verb: string;
  isDangerous?: boolean;
  /** Does the work, and says what was done. What it throws is shown in the dialog. */
  action: (form: FormData) => Promise<string>;
  children: ComponentChildren;
}

export function Dialog({ title, verb, isDangerous, action, children }: DialogProps): VNode {
  const { show, changed } = useLogin();
  const dialog = useRef<HTMLDialogElement>(null);
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<Error | undefined>(undefined);
  useLayoutEffect(() => dialog.current!.showModal(), []);

  async function submit(form: FormData): Promise<void> {
    setBusy(true);
    try {
      changed(await action(form));
      dialog.current?.close();
    } catch (cause) {
      setError(cause as Error);
      setBusy(false);
    }
  }

  const isUnknown = hasCode(error, 'UNREACHABLE') || hasCode(error, 'UNKNOWN');
  return (
    <dialog ref={dialog} aria-label={title} onClose={() => show(undefined)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!isBusy) void submit(new FormData(event.currentTarget));
        }}
      >
        <h2>{title}</h2>
        <div class="dialog-body">{children}</div>
        {error && (
          <Notice
            isAlert
            tone="bad"
            title={isUnknown ? 'This may or may not have been done.' : 'That did not work.'}
          >
            {error.message}
          </Notice>
        )}
        <footer class="row">
          <button type="button" onClick={() => dialog.current!.close()}>
            {isBusy ? 'Close' : 'Cancel'}
          </button>
          <button class={isDangerous ? 'primary danger' : 'primary'} aria-disabled={isBusy}>
            {isBusy ? 'Working…' : verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
