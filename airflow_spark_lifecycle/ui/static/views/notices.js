// What the tab says when it has no report, or one that needs a word of explanation.

import { html } from "../dom.js";
import { dateTime } from "../format.js";
import { KNOWN_VERSION } from "../report.js";
import { OPERATORS } from "../task.js";
import { callout, reloadButton } from "./parts.js";

const ERRORS = {
  logged_out: ["Your login has expired", "Reload Airflow's page to log in again."],
  forbidden: [
    "You may not see this report",
    "It takes the right to read this DAG's task instances and XComs. An administrator of Airflow can grant it.",
  ],
  not_found: ["Airflow doesn't know this task instance", "It may have been deleted with its DAG run."],
  unavailable: ["Airflow's API doesn't answer", "This tab keeps trying."],
  no_address: ["No task instance was named", "Open a task instance in Airflow, and then its Spark tab."],
};

function empty(title, text, ...more) {
  return html("section.empty", html("h1", title), html("p.muted", text), more);
}

export function errorPage(kind) {
  return empty(...ERRORS[kind]);
}

export function errorCallout(kind) {
  const [title, text] = ERRORS[kind];
  return callout("warning", title, html("p", `What you see may be out of date. ${text}`));
}

const STORED_ELSEWHERE = [
  "The report is in your XCom backend",
  "Airflow's API only says where it is kept, so this tab can't show it. The task's log has a summary.",
];

export function noJobPage({ instance, isOurs, isAtWork, hasEnded, isStoredElsewhere }) {
  if (!isOurs) {
    const ours = new Intl.ListFormat("en", { type: "disjunction" }).format(OPERATORS);
    return empty(
      "This task has no Spark report",
      `Its operator is ${instance.operator_name ?? instance.operator ?? "unknown"}. ` +
        `This tab shows the cost, executors and memory of a job that is run with ${ours}.`,
    );
  }
  if (isStoredElsewhere) return empty(...STORED_ELSEWHERE);
  if (hasEnded) {
    const hasRun = ["success", "failed"].includes(instance.state) && instance.try_number > 0;
    return hasRun
      ? empty(
          "This task left no report",
          "It ended before it had a Spark job to report on. Its log says why.",
          reloadButton(),
        )
      : empty("This task didn't run", `Its state is ${instance.state.replaceAll("_", " ")}.`, reloadButton());
  }
  return isAtWork || instance.state === "up_for_reschedule"
    ? empty("No Spark job yet", "The task has started. Its job will appear here, and its log says what it waits for.")
    : empty("This task hasn't started", "Its Spark job will appear here when it does.");
}

export function caveats(task) {
  const notes = [caveatOfSource(task)];
  if (task.report.version > KNOWN_VERSION) {
    notes.push([
      "A newer release wrote this report",
      "Some of it may be missing here. Upgrade the API server's package.",
    ]);
  }
  return notes.filter(Boolean).map(([title, text]) => callout("info", title, html("p", text)));
}

function caveatOfSource({ instance, source, report, hasEnded, isAtWork, isStoredElsewhere }) {
  if (isStoredElsewhere) return STORED_ELSEWHERE;
  if (source === "outcome") return hasEnded && ["This run left no report", "Only its outcome is known."];
  if (source === "report") {
    return !hasEnded && !isAtWork && ["The task will run again", "This is the report of its last try."];
  }
  if (source === "progress") {
    const text = `The job was last seen at ${dateTime(report.updated_at)}, and the figures stop there.`;
    return hasEnded && ["The task ended without seeing the end of its job", text];
  }
  if (!hasEnded)
    return ["No figures yet", "They will appear here. Until then, the task's log says how the job is doing."];
  return instance.state === "success"
    ? ["This task didn't wait for its job", "The report is on the sensor that did."]
    : ["This run left no report", "The task ended without seeing the end of its job. Its log says why."];
}
