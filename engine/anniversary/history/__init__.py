"""Every policy's one history of dated events: how they are stored, ordered, recorded and checked."""
