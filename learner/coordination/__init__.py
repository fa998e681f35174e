"""What the learner tells the actors through the servers, and what it learns from the servers.

`coordinator.py` is the one class that the training loops use. It is made of these parts:

- `server_watcher.py` reads the servers' states;
- `step_counter.py` counts the steps that those states report;
- `grants.py` keeps account of the steps that each actor is allowed;
- `announcement.py` holds the policy, the grants and the status that belong together;
- `publisher.py` and `shard_publisher.py` send the policy and the grants to the servers;
- `heartbeat.py` writes them again and again, to show that the learner is alive;
- `rivals.py` notices a second learner on the same server;
- `tuning_keeper.py` saves what `sluice tune` has set, and passes it on to every server;
- `flush_history.py` records the flush interval that each actor reports.
"""
