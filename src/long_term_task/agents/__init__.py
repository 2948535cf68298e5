"""What connects ltt to Claude Code, Codex and OpenClaw: the hook, the MCP server and the skills."""
