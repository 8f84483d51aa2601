"""The boundary to Hydra: a composed config becomes typed, validated objects."""
