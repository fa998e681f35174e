"""The names of the Reverb tables that a Sluice server has."""

INBOX = "inbox"
SERVER_STATE = "server_state"
LEARNER_STATE = "learner_state"
POLICY = "policy"
EPISODE_LOG = "sluice_episode_log"
CONTROL_TABLES = (SERVER_STATE, LEARNER_STATE, POLICY, EPISODE_LOG)

TRAINING_TABLE = "training_table"
NORMALIZATION_TABLE = "normalization_table"
