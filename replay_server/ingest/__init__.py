"""The path of a writer's message through the server."""
