"""The likelihood engine: arrays only, and no family by name."""
