"""The engine: five Beam stages that are the one way in which a record reaches a shard.

    pipeline | ReadTasks | BuildParts | PlanShards | WriteShards | Publish

`graph.py` holds the transforms. Each is a thin shell on a plain function in the module of its name.
docs/architecture.md defines the words.
"""
