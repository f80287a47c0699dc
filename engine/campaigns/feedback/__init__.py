"""What comes back by mail: delivery reports, complaints and requests to unsubscribe."""
