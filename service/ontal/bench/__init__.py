"""`ontal bench`: a server's latency and capacity, under load that is paced at real time."""
