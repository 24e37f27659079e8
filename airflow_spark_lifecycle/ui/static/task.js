// What Airflow knows of one task instance and its job.

import { getTaskInstance, getXCom, listLinkNames, listXComs, orNull } from "./api.js";
import { readLink, readOutcome, readReport, readWaitSpec } from "./report.js";

export const OPERATORS = [
  "SparkApplicationOperator",
  "SparkNativeOperator",
  "SparkApplicationSensor",
  "@task.spark_on_kubernetes",
];

const ENDED = ["success", "failed", "skipped", "upstream_failed", "removed"];
const AT_WORK = ["running", "deferred"];
const WAIT_SPEC = "spark_lifecycle_assignment";

// The first of these that the task has is shown.
const SOURCES = [
  ["report", "report", readReport],
  ["outcome", "outcome", readOutcome],
  ["progress", "spark_lifecycle_progress", readReport],
  ["wait_spec", WAIT_SPEC, readWaitSpec],
];

export class TaskReader {
  #address;
  #values = new Map();
  #linkNames;

  constructor(address) {
    this.#address = address;
  }

  /** Two requests, and one more for each XCom that has changed. */
  async read() {
    // The instance comes first: if it has ended, the XComs that are read after it are its last.
    const instance = await getTaskInstance(this.#address);
    const written = new Map((await listXComs(this.#address)).map((entry) => [entry.key, entry.timestamp]));
    const { source, report } = await this.#job(written);
    return {
      instance,
      source,
      report,
      hasEnded: ENDED.includes(instance.state),
      isAtWork: AT_WORK.includes(instance.state),
      isOurs: report !== null || written.has(WAIT_SPEC) || (await this.#isOurOperator(instance)),
      // With a custom XCom backend, the API may give only the place where a value is kept.
      isStoredElsewhere: source !== "report" && typeof (await this.#value(written, "report")) === "string",
      sparkUi: readLink(await this.#value(written, "spark_ui_url")),
      historyServer: readLink(await this.#value(written, "history_server_url")),
    };
  }

  async #job(written) {
    for (const [source, key, read] of SOURCES) {
      const report = read(await this.#value(written, key));
      if (report) return { source, report };
    }
    return { source: null, report: null };
  }

  async #value(written, key) {
    if (!written.has(key)) return null;
    const timestamp = written.get(key);
    if (this.#values.get(key)?.timestamp !== timestamp) {
      this.#values.set(key, { timestamp, value: await getXCom(this.#address, key) });
    }
    return this.#values.get(key).value;
  }

  /** A subclass has another name, but inherits the links. */
  async #isOurOperator(instance) {
    if (OPERATORS.includes(instance.operator_name ?? instance.operator)) return true;
    this.#linkNames ??= (await orNull(listLinkNames(this.#address), ["not_found", "forbidden", "unavailable"])) ?? [];
    return ["Spark UI", "Spark history"].every((name) => this.#linkNames.includes(name));
  }
}
