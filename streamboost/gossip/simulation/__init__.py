"""A whole gossip network on one machine, as in the experiments of Hegedűs et al."""
