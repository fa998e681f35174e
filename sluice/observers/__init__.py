"""The public observers, which write TF-Agents' trajectories to a server.

`BlockObserver` sends each step once to a Sluice server, through `sluice_client.writing`.
`FlushingObserver` writes one Reverb item for each sequence to any Reverb server, through `items`.
"""
