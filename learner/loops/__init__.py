"""The on-policy and off-policy loops, which feed an algorithm from replay."""
