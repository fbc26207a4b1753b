"""`lfjax bench`: throughput on the devices at hand, with random weights in real shapes."""
