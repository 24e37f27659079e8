// What several views are made of.

import { html } from "../dom.js";
import { share } from "../format.js";

export function card(title, aside, ...content) {
  const heading = html("header", html("h2", title), aside);
  return html("section.card", { "aria-label": title }, heading, content);
}

/** `tone`: "info", "warning" or "danger". */
export function callout(tone, title, ...content) {
  return html(`section.callout.${tone}`, { "aria-label": title }, html("h2", title), content);
}

/** `entries`: pairs of a colour's class and a label. */
export function legend(entries) {
  return html(
    "ul.legend",
    entries.map(([colour, label]) => html("li", html(`span.swatch.${colour}`), label)),
  );
}

/** Only an ornament: the same figures are always beside it as text. */
export function bar(part, whole, colour = "primary") {
  return html("div.bar", { "aria-hidden": true }, html(`span.${colour}`, { style: { width: share(part, whole) } }));
}

export function copyable(text, what) {
  const block = html("pre", html("code", text));
  const button = html("button", { type: "button", "aria-label": `Copy ${what}`, onclick: copy }, "Copy");

  async function copy() {
    getSelection().selectAllChildren(block);
    // A page that is served over plain HTTP has no navigator.clipboard.
    const isCopied = await (navigator.clipboard?.writeText(text) ?? Promise.reject()).then(
      () => true,
      () => document.execCommand("copy"),
    );
    button.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  return html("div.copyable", block, button);
}

export function reloadButton() {
  return html("button", { type: "button", onclick: () => location.reload() }, "Refresh");
}
