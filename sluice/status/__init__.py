"""What `sluice status` shows.

`reading` asks the servers, `report` compares two readings with the help of `buffers`, `bottleneck`
judges the report, and `view` lays it out for a terminal. `watch` reports again every second.
"""
