"""Taking requests in: queuing the good ones and parking the bad."""
