"""The replay server: tables, ingest, the journal and snapshots."""
