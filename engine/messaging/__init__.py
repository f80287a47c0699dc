"""The outbox and its way to RabbitMQ."""
