// Fills BullMQ queues, with any major version from 3. The arguments are Redis's host, port and password.
const { FlowProducer, Queue, Worker } = require("bullmq");

const day = 24 * 60 * 60 * 1000;
const [host, port, password] = process.argv.slice(2);
const connection = { host, port: Number(port), password };

/**
 * Adds one job for each set of options.
 * @param {Queue} queue
 * @param {import("bullmq").JobsOptions[]} jobs
 * @returns {Promise<void>}
 */
async function add(queue, ...jobs) {
  for (const options of jobs) await queue.add("job", {}, options);
}

/** @returns {Promise<void>} */
async function main() {
  const mail = new Queue("mail", { connection });
  await add(mail, {});
  await new Worker("mail", null, { connection }).getNextJob("token", { block: false });
  await add(mail, {}, {}, { priority: 2 }, { delay: 1 }, ...Array(5).fill({ delay: day }));

  // BullMQ 3 and 4 put a marker in the empty list of each of these.
  await add(new Queue("tomorrow", { connection }), { delay: day });
  await add(new Queue("urgent", { connection }), { priority: 1 });
  await add(new Queue("jumped", { connection }), { delay: day }, { lifo: true }, {});
  await add(new Queue("long", { connection }), { delay: day }, ...Array(200).fill({}));

  const paused = new Queue("paused", { connection, prefix: "{app}" });
  await add(paused, { delay: day }, {});
  await paused.pause();
  await add(paused, ...Array(9).fill({}));

  const flow = new Queue("flow", { connection });
  if (typeof flow.setGlobalConcurrency === "function") await flow.setGlobalConcurrency(2);
  const children = [1, 2, 3].map(() => ({ name: "child", queueName: "flow" }));
  await new FlowProducer({ connection }).add({ name: "parent", queueName: "flow", children });
}

main().then(
  () => process.exit(0),
  (/** @type {unknown} */ error) => {
    console.error(error);
    process.exit(1);
  },
);
