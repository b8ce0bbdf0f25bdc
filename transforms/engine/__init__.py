"""The writer that every job shares. Each stage is a plain function, and `graph` joins them in Beam.

inputs ─ plan ─▶ units ─ build ─▶ parts ─ lay out ─▶ shard plans ─ assemble ─▶ shards ─ publish ─▶ manifest
"""
