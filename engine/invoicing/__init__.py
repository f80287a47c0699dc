"""e-Invoices: gapless numbers, reserved just in time."""
