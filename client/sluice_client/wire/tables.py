"""The names of the Reverb tables that a Sluice server has."""

# The queue through which messages of rows and updates of priorities reach the server.
INBOX = "inbox"

# Tables of one item, the latest record that the server or the learner has published.
SERVER_STATE = "server_state"
LEARNER_STATE = "learner_state"
POLICY = "policy"
EPISODE_LOG = "sluice_episode_log"
CONTROL_TABLES = (SERVER_STATE, LEARNER_STATE, POLICY, EPISODE_LOG)

# Tables of blocks. The second gives each block out once, for the statistics of normalizers.
TRAINING_TABLE = "training_table"
NORMALIZATION_TABLE = "normalization_table"
