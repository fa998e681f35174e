"""How each algorithm trains: one module for each `agent.type`."""
