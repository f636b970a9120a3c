"""Gossip learning (GoLF): the protocol, its messages and a network simulator."""
