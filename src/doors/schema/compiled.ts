/** A parsed definition. Its methods throw an error that names the cause. */
export interface CompiledSchema {
  checkBinary(data: Uint8Array): void;
  checkJson(text: string): void;
  /** That each of the two can read what the other wrote. */
  checkCompatible(definition: string): void;
}
