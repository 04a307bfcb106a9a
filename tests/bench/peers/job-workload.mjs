// The workload, order check and timer that the job queue references share.
// The arguments of the process are MESSAGES GROUPS WORKERS HANDLER_MS.
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

/** @typedef {{ index: number, group: string, padding: string }} Payload */

export const [messageCount, groupCount, workerCount, handlerMs] = process.argv.slice(2).map(Number);

const ENQUEUE_BATCH_SIZE = 1000;
const PROGRESS_TIMEOUT_MS = 60_000 + handlerMs;

const expectedIndexes = Array.from({ length: groupCount }, (_, group) => group);
/** @type {Set<number>} */
const activeGroups = new Set();
const allHandled = Promise.withResolvers();
let handledCount = 0;

export const database = new pg.Client({ options: "-c client_min_messages=warning" });
await database.connect();

/**
 * Exits with status 1. An exception in a handler would only make the library retry the job.
 * @param {string} message
 * @returns {never}
 */
export function failRun(message) {
    console.error(`job-queue: ${message}`);
    process.exit(1);
}

/**
 * Passes all payloads, about 200 bytes of JSON each, to `insertBatch` in index order.
 * @param {(payloads: Payload[]) => Promise<unknown>} insertBatch
 */
export async function enqueueJobs(insertBatch) {
    for (let start = 0; start < messageCount; start += ENQUEUE_BATCH_SIZE) {
        const length = Math.min(ENQUEUE_BATCH_SIZE, messageCount - start);
        await insertBatch(
            Array.from({ length }, (_, offset) => ({
                index: start + offset,
                group: String((start + offset) % groupCount),
                padding: "x".repeat(160),
            })),
        );
    }
}

/**
 * Sleeps for HANDLER_MS. Fails the run if the job is concurrent with another job of its group,
 * repeated or out of order.
 * @param {Payload} payload
 */
export async function handleJob({ index }) {
    const group = index % groupCount;
    const expectedIndex = expectedIndexes[group];
    if (activeGroups.has(group)) {
        failRun(`group ${group}: job ${index} started while job ${expectedIndex} was running`);
    }
    if (index < expectedIndex) failRun(`group ${group}: job ${index} was delivered twice`);
    if (index > expectedIndex) {
        failRun(`group ${group}: job ${index} is out of order, expected job ${expectedIndex}`);
    }
    activeGroups.add(group);
    // Always yield, so that a concurrent delivery is detected with HANDLER_MS=0 too.
    await (handlerMs > 0 ? sleep(handlerMs) : undefined);
    activeGroups.delete(group);
    expectedIndexes[group] += groupCount;
    if (++handledCount === messageCount) allHandled.resolve(undefined);
}

/** @returns {boolean} */
export function hasUnhandledJobs() {
    return handledCount < messageCount;
}

/**
 * Returns the jobs per second from the call of `runWorkers` until every completion is committed.
 * @param {() => Promise<unknown>} runWorkers Starts the workers; may return before they finish.
 * @param {string} incompleteJobQuery SQL that returns a row while any job is incomplete.
 * @returns {Promise<number>}
 */
export async function measureRate(runWorkers, incompleteJobQuery) {
    let previousCount = 0;
    using _progressTimer = setInterval(() => {
        if (handledCount === previousCount) {
            const progress = `${handledCount} of ${messageCount} jobs handled`;
            failRun(`no progress in ${PROGRESS_TIMEOUT_MS} ms, with ${progress}`);
        }
        previousCount = handledCount;
    }, PROGRESS_TIMEOUT_MS);

    const startMs = performance.now();
    await runWorkers();
    await allHandled.promise;
    while ((await database.query(incompleteJobQuery)).rowCount) await sleep(1);
    return Math.round((messageCount * 1000) / (performance.now() - startMs));
}
