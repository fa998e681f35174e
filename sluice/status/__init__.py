"""What `sluice status` shows.

`reading` asks the servers, `report` compares two readings, `bottleneck` judges the report, and
`view` lays it out for a terminal.
"""
