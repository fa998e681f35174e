# The service's buffers. docs/config.md lists their keys.
replay:
  capacity_steps: 1_000_000  # Of training_table, the buffer that every server has.
  buffers:
    online: {capacity_steps: 1_000_000}
