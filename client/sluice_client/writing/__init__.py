"""From rows to numbered messages, each delivered once."""
