"""Stand-ins for devices. They publish as any outside client would, and mark their data as simulated."""
