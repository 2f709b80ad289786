"""What the plugin adds to TextAttack's commands: options, data, monitors, logs and resuming."""
