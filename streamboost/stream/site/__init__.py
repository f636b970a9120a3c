"""A worker that is a site of a gossip network."""
