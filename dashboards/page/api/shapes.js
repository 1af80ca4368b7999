// The types of the admin API's answers, as far as the page reads them. It is never loaded.

/**
 * @template T
 * @typedef {{ items: T[], next: string | null }} Page
 */

/**
 * @typedef {{ tenant: string | null, role: "operator" | "deploy" | "read" }} Caller
 * @typedef {{ name: string, available: boolean, reason: string | null }} Backend
 * @typedef {Record<string, number>} Traffic The percentage for each version.
 */

/**
 * @typedef {object} Activity What one backend did in one interval.
 * @property {string} backend
 * @property {number} requests
 * @property {number} errors
 * @property {Record<string, number>} failures
 * @property {number | null} p50_ms
 * @property {number | null} p99_ms
 * @property {number | null} p999_ms
 * @property {[bucket: number, count: number][]} latencies
 * @property {number} sandboxes
 * @property {number} queue_ms
 * @property {number} start_ms
 * @property {number} run_ms
 * @property {number} reset_ms
 * @property {number} cpu_ms
 * @property {number} preemptions
 */

/**
 * @typedef {Record<"busy" | "warm" | "dirty" | "free" | "retired", number>} Slots
 *
 * @typedef {object} Pool
 * @property {string} backend
 * @property {Slots} slots
 * @property {Record<"rewind" | "copy" | "teardown", number>} resets
 * @property {number[]} batches
 */

/**
 * @typedef {object} TenantActivity
 * @property {string} tenant
 * @property {number} cpu_ms
 * @property {number} requests
 * @property {number} errors
 * @property {number} preemptions
 */

/**
 * @typedef {object} Host
 * @property {number} queued
 * @property {number} runnable
 * @property {number} slots
 * @property {number} memory_bytes
 * @property {Pool[]} pools
 * @property {TenantActivity[]} tenants
 */

/**
 * @typedef {object} Sample
 * @property {number} time_ms The end of the interval.
 * @property {number} duration_ms
 * @property {Activity[]} backends
 * @property {Host | null} host
 */

/**
 * @typedef {object} Timeline
 * @property {boolean} enabled
 * @property {number} step_s
 * @property {number} started_ms
 * @property {number[]} latency_bounds_ms
 * @property {number[]} batch_bounds
 * @property {{ workers: number, slots: number, memory_bytes: number, queue: number } | null} capacity
 * @property {Sample[]} samples
 */

/**
 * @typedef {object} Figures
 * @property {number} requests
 * @property {number} errors
 * @property {number} rate
 * @property {number} cpu_ms
 * @property {number | null} p50_ms
 * @property {number | null} p99_ms
 * @property {number | null} p999_ms
 * @property {number | null} max_ms
 */

/**
 * @typedef {object} Listed A function as the list gives it.
 * @property {string} tenant
 * @property {string} name
 * @property {string} backend
 * @property {number} version
 * @property {Traffic} traffic
 * @property {Figures | null} figures
 *
 * @typedef {Page<Listed> & { total: number, window_s: number }} Listing
 */

/**
 * @typedef {object} Settings
 * @property {Record<"memory_mib" | "cpu_ms" | "wall_ms" | "concurrency" | "scratch_mib", number>} limits
 * @property {string[]} routes
 * @property {string[]} allow_outbound
 * @property {boolean} private
 */

/**
 * @typedef {{ reason: string, detail: string }} Obstacle
 *
 * @typedef {object} Deployed A function, with the version that has the most traffic.
 * @property {string} tenant
 * @property {string} name
 * @property {string} url
 * @property {number} version
 * @property {string} backend
 * @property {Settings} settings
 * @property {{ method: string, obstacle: Obstacle | null, last_fallback: Obstacle | null } | null} reset
 * @property {Traffic} traffic
 * @property {number | null} previous
 * @property {string} revision
 */

/**
 * @typedef {object} Verification All but the verdict are there only for a rejection.
 * @property {"passed" | "rejected" | "unchecked"} verdict
 * @property {string} [rule]
 * @property {string} [reason]
 * @property {string | null} [function]
 * @property {number | null} [offset]
 * @property {string | null} [instruction]
 *
 * @typedef {object} Version
 * @property {number} version
 * @property {string} digest
 * @property {number} artifact_bytes
 * @property {string} backend
 * @property {string} created
 * @property {Verification | null} verification
 * @property {number} traffic
 */

/**
 * @typedef {object} Notable A request that failed or was slow.
 * @property {string} time
 * @property {string} request_id
 * @property {string} tenant
 * @property {string} function
 * @property {number} version
 * @property {string} backend
 * @property {string} request
 * @property {number} duration_ms
 * @property {number | null} queue_ms
 * @property {number | null} start_ms
 * @property {number | null} run_ms
 * @property {number | null} cpu_ms
 * @property {string | null} error
 * @property {string | null} cause
 */

/**
 * @typedef {object} LogEntry
 * @property {number} id
 * @property {string} time
 * @property {number} version
 * @property {string} request_id
 * @property {string} stream
 * @property {string | null} error
 * @property {string} text
 * @property {string} [node] Only in a cluster, where ids are not consecutive.
 */

/**
 * @typedef {{ nodes: number, backends: (Figures & { backend: string })[] }} Stats
 *
 * @typedef {object} NodeStatus
 * @property {string} phase
 * @property {string} version
 * @property {string} started
 * @property {string[]} backends
 * @property {number | null} change
 * @property {string | null} trouble
 * @property {Figures} figures
 *
 * @typedef {{ name: string, id: string, is_this: boolean, status: NodeStatus | null }} ClusterNode
 */

export {};
