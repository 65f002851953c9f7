"""What a project declares in YAML and SQL, parsed once into typed objects."""
