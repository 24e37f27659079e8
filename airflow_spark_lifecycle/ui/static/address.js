// Which task instance the tab is for.

// Airflow 3.1 fills in the values as they are, and later versions escape them. URLSearchParams would read the "+" of
// a run id as a space. The map index of a task that isn't mapped is left as its placeholder.
const QUERY = /\?dag_id=([^&]+)&task_id=([^&]+)&map_index=([^&]*)&run_id=(.+)$/;

export function readAddress(url) {
  const found = QUERY.exec(url);
  if (!found) return null;
  const [dagId, taskId, mapIndex, runId] = found.slice(1).map(unescaped);
  return { dagId, taskId, runId, mapIndex: /^\d+$/.test(mapIndex) ? Number(mapIndex) : -1 };
}

function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Airflow's root, which may have a path. */
export const AIRFLOW = new URL("..", import.meta.url);

export function tabUrl({ dagId, runId, taskId, mapIndex }) {
  const [dag, run, task] = [dagId, runId, taskId].map(encodeURIComponent);
  const mapped = mapIndex < 0 ? "" : `/mapped/${mapIndex}`;
  return new URL(`dags/${dag}/runs/${run}/tasks/${task}${mapped}/plugin/spark-lifecycle`, AIRFLOW).href;
}
