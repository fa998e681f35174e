# A server with plain tables only, for a TF-Agents script and FlushingObserver.
replay:
  tables:
    training_table: &read_once
      sampler: uniform
      remover: fifo
      max_size: 100_000
      max_times_sampled: 1
    normalization_table: *read_once
