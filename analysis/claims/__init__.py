"""The papers' claims, measured on simfl's clock. Each folder is a study: scenario, script, table and figure."""
