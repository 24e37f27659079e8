// The reports of this task in the DAG runs before this one.

import { getXCom, listTaskInstances } from "./api.js";
import { readReport } from "./report.js";

export const RUNS_SHOWN = 12;

/** Oldest first. It makes at most RUNS_SHOWN requests, one at a time. */
export async function readEarlierRuns(address, runAfter) {
  const instances = (await listTaskInstances(address, runAfter, RUNS_SHOWN))
    .filter((instance) => instance.dag_run_id !== address.runId && instance.start_date)
    .slice(0, RUNS_SHOWN - 1);
  const runs = [];
  for (const instance of instances.reverse()) {
    const earlier = { ...address, runId: instance.dag_run_id };
    const report = readReport(await getXCom(earlier, "report"));
    if (report) runs.push({ address: earlier, report });
  }
  return runs;
}
