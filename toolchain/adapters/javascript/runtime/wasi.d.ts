// The parts of the imports in worlds.wit that the adapter uses, as componentize-js binds them.

declare module "wasi:config/store@0.2.0-rc.1" {
  export function getAll(): [string, string][];
}

declare module "wasi:keyvalue/store@0.2.0-draft2" {
  export interface Bucket {
    get(key: string): Uint8Array<ArrayBuffer> | undefined;
    set(key: string, value: Uint8Array): void;
    delete(key: string): void;
    exists(key: string): boolean;
    listKeys(cursor: string | undefined): { keys: string[]; cursor?: string };
  }
  export function open(name: string): Bucket;
}

declare module "wasi:keyvalue/atomics@0.2.0-draft2" {
  import type { Bucket } from "wasi:keyvalue/store@0.2.0-draft2";
  export function increment(bucket: Bucket, key: string, by: bigint): bigint;
}

declare module "wasi:filesystem/preopens@0.2.10" {
  type How = { symlinkFollow: boolean };
  type Status = { type: string; size: bigint };
  interface Descriptor {
    stat(): Status;
    statAt(how: How, path: string): Status;
    openAt(how: How, path: string, open: object, access: { read: boolean }): Descriptor;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
  }
  export function getDirectories(): [Descriptor, string][];
}
