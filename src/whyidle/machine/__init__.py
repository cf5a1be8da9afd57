"""What this machine has: drivers, devices, their load and their speed."""
