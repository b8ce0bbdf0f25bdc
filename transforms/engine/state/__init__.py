"""What a build keeps in `OUTPUT/.shardwright`: who is at work there, how far it is, and what was published."""
