"""What `repdiff doctor` tries and times on this machine."""
