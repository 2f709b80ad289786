"""What the plugin adds to `textattack attack`: options, data, logs and resuming."""
