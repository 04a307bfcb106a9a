SET SESSION foreign_key_checks = 0
