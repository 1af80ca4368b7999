// What Berth puts on `env`, beside variables and secrets.

/** `env.KV`, and each name under `[stores]` in berth.toml. */
export interface Store {
  get(key: string, type?: "text"): Promise<string | null>;
  get<T>(key: string, type: "json"): Promise<T | null>;
  get(key: string, type: "arrayBuffer"): Promise<ArrayBuffer | null>;
  get(key: string, type: "stream"): Promise<ReadableStream | null>;
  put(key: string, value: string | ArrayBuffer | ArrayBufferView | ReadableStream): Promise<void>;
  delete(key: string): Promise<void>;
  increment(key: string, by?: number): Promise<number>;
  list(options?: { prefix?: string; limit?: number; cursor?: string }): Promise<{
    keys: { name: string }[];
    list_complete: boolean;
    cursor?: string;
  }>;
}

/** `env.ASSETS`. */
export interface Assets {
  fetch(target: Request | URL | string): Promise<Response>;
}
