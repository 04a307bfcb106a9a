// Times Graphile Worker with one named queue for each group.
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import * as workload from "./job-workload.mjs";

const { messageCount, groupCount, workerCount } = workload;

// The default logger prints a line for each job.
const logger = new Logger(() => (level, message) => {
    if (level === "error") workload.failRun(`graphile-worker: ${message}`);
});

await workload.database.query("DROP SCHEMA IF EXISTS graphile_worker CASCADE");
const workerUtils = await makeWorkerUtils({ logger });
await workerUtils.migrate();
// A named queue is ordered by run_at, which by default is equal for all jobs of one transaction.
const firstRunAtMs = Date.now() - messageCount;
await workload.enqueueJobs((payloads) =>
    workerUtils.addJobs(
        payloads.map((payload) => ({
            identifier: "ordered",
            payload,
            queueName: payload.group,
            runAt: new Date(firstRunAtMs + payload.index),
        })),
    ),
);
await workerUtils.release();
await workload.database.query("ANALYZE");

// The local queue fetches jobs in batches. A batch locks its named queues, and a fetch slows down
// when few are unlocked. The fastest measured sizes are 25 for 100 groups and 500 for 1000 groups.
const localQueueSize = Math.ceil(groupCount / (groupCount < 1000 ? 4 : 2));

/** @type {import("graphile-worker").RunnerOptions} */
const options = {
    logger,
    taskList: {
        ordered: (payload) => workload.handleJob(/** @type {workload.Payload} */ (payload)),
    },
    preset: {
        worker: {
            concurrentJobs: workerCount,
            // The documented recommendation.
            maxPoolSize: Math.max(10, workerCount + 2),
            localQueue: { size: Math.max(localQueueSize, workerCount + 1) },
            // Batches completions. A longer delay keeps the named queues locked for longer.
            completeJobBatchDelay: 0,
        },
    },
};

/** @type {import("graphile-worker").Runner | undefined} */
let runner;
const rate = await workload.measureRate(
    async () => (runner = await run(options)),
    "SELECT FROM graphile_worker.jobs LIMIT 1",
);
await runner?.stop();
await workload.database.end();
console.log(String(rate));
