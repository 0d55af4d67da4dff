import type { ComponentChildren, VNode } from 'preact';
import { hrefOf } from '../logic/route.js';
import { useLogin } from '../login.js';
import { Icon, type IconName } from './icon.js';

export function ResourceLink({
  page,
  namespace,
  name,
  from = namespace,
}: {
  page: 'topics' | 'subscriptions';
  namespace: string;
  name: string;
  /** The namespace that goes without saying. */ from?: string;
}): VNode {
  return (
    <a class="name" href={hrefOf({ page, namespace, name })}>
      {namespace === from ? name : `${namespace}/${name}`}
    </a>
  );
}

/** A button that opens a dialog. */
export function Opens({
  dialog,
  icon,
  look,
  children,
}: {
  dialog: VNode;
  icon?: IconName;
  look?: string;
  children: ComponentChildren;
}): VNode {
  const { show } = useLogin();
  return (
    <button class={look} onClick={() => show(dialog)}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}
