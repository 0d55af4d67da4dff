/** The prefix of each kind of row. An id or a name follows it. */
export const ROW = {
  meta: 'q/m',
  namespace: 'q/g',
  topic: 'q/t',
  subscription: 'q/s',
  binding: 'q/b',
  snapshot: 'q/n',
  documentName: 'q/e',
  documentData: 'q/d',
  queue: 'q/q',
  chapter: 'q/c',
  page: 'q/p',
  orderingKey: 'q/k',
  memo: 'q/x',
  memoChunk: 'q/j',
  idChunk: 'q/i',
  waitlist: 'q/w',
} as const;
