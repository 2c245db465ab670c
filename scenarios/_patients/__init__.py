"""The replication of Papangelou et al. 2018. It needs the `nets` extra."""
