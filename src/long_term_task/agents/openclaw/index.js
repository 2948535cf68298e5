// Turns OpenClaw's plugin hooks into the events that `ltt hook` reads.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";

// OpenClaw gives a handler 15 s, and a session's first message takes two calls.
const TIMEOUT_MS = 7000;
const REMEMBERED_SESSIONS = 10000;

// Whatever goes wrong, the conversation goes on without an answer from ltt.
async function hook(name, session, fields) {
  try {
    // `ltt install openclaw` writes command.json.
    const [program, ...args] = JSON.parse(readFileSync(new URL("command.json", import.meta.url)));
    const stdout = await new Promise((resolve, reject) => {
      const options = { timeout: TIMEOUT_MS, killSignal: "SIGKILL" };
      const child = execFile(program, args, options, (error, text) =>
        error ? reject(error) : resolve(text),
      );
      child.stdin.on("error", reject);
      child.stdin.end(JSON.stringify({ hook_event_name: name, session_id: session, ...fields }));
    });
    return JSON.parse(stdout.trim() || "{}");
  } catch (error) {
    console.warn(`ltt hook did nothing: ${error.message}`);
    return undefined;
  }
}

function sessionOf(event, ctx) {
  return ctx?.sessionKey ?? event.sessionKey ?? ctx?.sessionId ?? event.sessionId;
}

function isFromPerson(text, ctx) {
  const kind = ctx?.inputProvenance?.kind ?? "external_user";
  return kind === "external_user" && !/^(\[[^\]]*\] )?\[OpenClaw heartbeat/.test(text);
}

export default definePluginEntry({
  id: "ltt",
  name: "ltt resume queue",
  description: "Parks interrupted work, and brings it back before the agent stops.",
  register(api) {
    const seen = new Set();

    api.on("before_prompt_build", async (event, ctx) => {
      const session = sessionOf(event, ctx);
      if (!session) return undefined;
      const answers = [];
      if (!seen.has(session)) {
        if (seen.size >= REMEMBERED_SESSIONS) seen.clear();
        answers.push(await hook("SessionStart", session, { source: "startup" }));
        if (answers[0]) seen.add(session);
      }
      const prompt = String(event.currentUserMessage ?? event.prompt ?? "");
      if (isFromPerson(prompt, ctx)) {
        // With an id, a retry or a further model pass doesn't count as another message.
        const message_id = event.currentUserMessageId ?? ctx?.runId;
        answers.push(await hook("UserPromptSubmit", session, { prompt, message_id }));
      }
      const texts = answers.map((each) => each?.hookSpecificOutput?.additionalContext);
      const prependContext = texts.filter(Boolean).join("\n");
      return prependContext ? { prependContext } : undefined;
    });

    api.on("before_agent_finalize", async (event, ctx) => {
      const session = sessionOf(event, ctx);
      if (!session) return undefined;
      const answer = await hook("Stop", session, {
        stop_hook_active: Boolean(event.stopHookActive),
        last_assistant_message: event.lastAssistantMessage,
      });
      return answer?.decision === "block" ? { action: "revise", reason: answer.reason } : undefined;
    });
  },
});
