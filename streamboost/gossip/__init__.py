"""Gossip learning (GoLF): the protocol and its messages. `simulation/` has the simulator."""
