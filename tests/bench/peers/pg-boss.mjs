// Times pg-boss with the key_strict_fifo policy and one singleton key for each group.
import { PgBoss } from "pg-boss";
import * as workload from "./job-workload.mjs";

const QUEUE = "ordered";

await workload.database.query("DROP SCHEMA IF EXISTS pgboss CASCADE");
const boss = new PgBoss({});
boss.on("error", (error) => workload.failRun(`pg-boss: ${error.message}`));
await boss.start();
// A dedicated table has only the indexes of this policy.
await boss.createQueue(QUEUE, { policy: "key_strict_fifo", partition: true });
await workload.enqueueJobs((payloads) =>
    boss.insert(
        QUEUE,
        payloads.map((data) => ({ data, singletonKey: data.group })),
    ),
);
await workload.database.query("ANALYZE");

/**
 * Each fetch scans the whole backlog and returns at most one job for each key. One loop that
 * fetches a job of every group for WORKERS handlers is therefore faster than WORKERS fetch loops.
 * @returns {Promise<void>}
 */
async function runWorkers() {
    // No job is deferred, so ignoreStartAfter only removes a filter from the scan. work() does not
    // have that option.
    const options = { batchSize: workload.groupCount, ignoreStartAfter: true };
    while (workload.hasUnhandledJobs()) {
        /** @type {import("pg-boss").Job<workload.Payload>[]} */
        const jobs = await boss.fetch(QUEUE, options);
        if (jobs.length === 0) continue;
        const sharedIterator = jobs.values();
        await Promise.all(
            Array.from({ length: workload.workerCount }, async () => {
                for (const job of sharedIterator) await workload.handleJob(job.data);
            }),
        );
        const jobIds = jobs.map((job) => job.id);
        await boss.complete(QUEUE, jobIds);
    }
}

const rate = await workload.measureRate(
    runWorkers,
    "SELECT FROM pgboss.job WHERE state <> 'completed' LIMIT 1",
);
await boss.stop();
await workload.database.end();
console.log(String(rate));
