// How to make the job cheaper, with the settings to copy.

import { html } from "../dom.js";
import { words } from "../format.js";
import { card, copyable } from "./parts.js";

export function advice(report) {
  return report.advice.length > 0 && card("Advice", null, html("ul.advice", report.advice.map(item)));
}

function item({ kind, message, settings, spelling }) {
  // Where a manifest has a field for a Spark property, the property would be overridden.
  const fields = new Map(spelling);
  const lines = settings.map(([name, value]) => `${fields.get(name) ?? name}: ${value}`);
  return html(
    "li",
    html("div", html("h3", words(kind ?? "advice")), html("p.text", message)),
    lines.length > 0 && copyable(lines.join("\n"), "the settings"),
  );
}
