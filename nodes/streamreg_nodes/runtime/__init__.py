"""Running nodes: addresses, sockets, the loop of one node, processes and their supervisor."""
