// What Spark itself did: its stages, and the totals of their tasks.

import { html } from "../dom.js";
import { UNKNOWN, amount, bytes, count, duration, percent } from "../format.js";
import { bounded } from "./figures.js";
import { bar, card } from "./parts.js";

// A ratio means little for a task that is short anyway, or had no more data than others: a JVM's first task is slow.
const SKEWED = { ratio: 10, seconds: 5, recordsRatio: 2 };

function stageName({ id, name }) {
  return [html("span.muted.id", `${id ?? "?"} `), html("span.text", name ?? "Unnamed stage")];
}

export function runningStages({ spark_metrics }) {
  const rows = (spark_metrics?.active_stages ?? []).map((stage) =>
    html(
      "li",
      html("span", stageName(stage)),
      html("span.number", count(stage.done), html("span.muted", ` of ${count(stage.tasks)} tasks`)),
      bar(stage.done, stage.tasks),
    ),
  );
  return rows.length > 0 && card("Running stages", null, html("ul.meters", rows));
}

export function slowestStages({ spark_metrics }) {
  const stages = spark_metrics?.slowest_stages ?? [];
  if (!stages.length) return null;
  const longest = Math.max(...stages.map((stage) => stage.seconds));
  const columns = [
    ["Duration", (stage) => html("div.with-bar", bar(stage.seconds, longest), html("span", duration(stage.seconds)))],
    ["Tasks", (stage) => count(stage.tasks)],
    ["Median task", (stage) => duration(stage.median_task_seconds)],
    ["Longest task", (stage) => duration(stage.longest_task_seconds)],
    ["Skew", skew],
    ["Shuffle read", (stage) => bytes(stage.shuffle_read_bytes || null)],
    ["Spill", (stage) => bytes(stage.spill_bytes || null)],
  ];
  const titles = ["Stage", ...columns.map(([title]) => title)].map((title) => html("th", { scope: "col" }, title));
  const rows = stages.map((stage) =>
    html(
      "tr",
      html("th", { scope: "row" }, stageName(stage)),
      columns.map(([, cell]) => html("td", cell(stage))),
    ),
  );
  const table = html("table", html("thead", html("tr", titles)), html("tbody", rows));
  const note = html("span.muted", "Skew is the longest task over the median");
  return card("Slowest stages", note, html("div.scrolls", table));
}

function skew(stage) {
  const { median_task_seconds: median, longest_task_seconds: longest, records, longest_task_records, tasks } = stage;
  if (!median || longest === null) return UNKNOWN;
  const ratio = longest / median;
  const text = `${amount(ratio < 10 ? Math.round(ratio * 10) / 10 : Math.round(ratio))}×`;
  const hasEvenData = records > 0 && longest_task_records < (SKEWED.recordsRatio * records) / tasks;
  const isSkewed = ratio >= SKEWED.ratio && longest > SKEWED.seconds && !hasEvenData;
  return isSkewed ? html("span.badge.warning", text, html("span.unseen", ", skewed")) : text;
}

export function work(report) {
  const metrics = report.spark_metrics;
  if (!metrics) return null;
  const total = (text) => bounded(report, "spark_metrics", text);
  const failed = metrics.failed_tasks > 0 && html("span.muted", ` · ${count(metrics.failed_tasks)} failed`);
  const entries = [
    ["Cores busy", percent(metrics.busy_share)],
    ["Garbage collection", percent(metrics.gc_share)],
    ["Stages", total(count(metrics.stages))],
    ["Tasks", total(count(metrics.tasks)), failed],
    ["Shuffle read", total(bytes(metrics.shuffle_read_bytes))],
    ["Shuffle written", total(bytes(metrics.shuffle_write_bytes))],
    ["Spill", total(bytes(metrics.spill_bytes))],
  ];
  const items = entries
    .filter(([, value]) => value !== UNKNOWN)
    .map(([label, ...value]) => html("div", html("dt", label), html("dd", value)));
  return items.length > 0 && html("section.card", { "aria-label": "Totals" }, html("dl.totals", items));
}
